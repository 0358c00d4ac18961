// Looks up a row for each id, multiplies it by the weights, and sums the results of each sequence.
func.func @main(%ids: !torch.vtensor<[?,?],si64>, %table: !torch.vtensor<[?,64],f32>,
                %weights: !torch.vtensor<[64,64],f32>)
    -> (!torch.vtensor<[?,?,64],f32>, !torch.vtensor<[?,64],f32>) {
  %none = torch.constant.none
  %false = torch.constant.bool false
  %one = torch.constant.int 1
  %no_padding = torch.constant.int -1
  %axes = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
  %rows = torch.aten.embedding %table, %ids, %no_padding, %false, %false : !torch.vtensor<[?,64],f32>, !torch.vtensor<[?,?],si64>, !torch.int, !torch.bool, !torch.bool -> !torch.vtensor<[?,?,64],f32>
  %products = torch.aten.matmul %rows, %weights : !torch.vtensor<[?,?,64],f32>, !torch.vtensor<[64,64],f32> -> !torch.vtensor<[?,?,64],f32>
  %features = torch.aten.relu %products : !torch.vtensor<[?,?,64],f32> -> !torch.vtensor<[?,?,64],f32>
  %sums = torch.aten.sum.dim_IntList %features, %axes, %false, %none : !torch.vtensor<[?,?,64],f32>, !torch.list<int>, !torch.bool, !torch.none -> !torch.vtensor<[?,64],f32>
  return %features, %sums : !torch.vtensor<[?,?,64],f32>, !torch.vtensor<[?,64],f32>
}
