// RUN: tenon-opt %s --select-weights | FileCheck %s

!stack = !tn.tensor<[64, 32, 16], f32>
!rows = !tn.tensor<[n, 1, 32], f32>
!ids = !tn.tensor<[n], i64>
!matrices = !tn.tensor<[n, 32, 16], f32>
!products = !tn.tensor<[n, 1, 16], f32>

// CHECK-LABEL: func @one_loop_serves_all_the_experts
// CHECK: %[[ALL:.*]] = tn.reshape {{.*}} -> !tn.tensor<[32, 1024], f32>
// CHECK: tn.argsort
// CHECK: tn.while
// CHECK: %[[ONE:.*]] = tn.slice %[[ALL]]
// CHECK-NEXT: tn.matmul %{{.*}}, %[[ONE]]
// CHECK-NOT: tn.matmul
func.func @one_loop_serves_all_the_experts(%x: !rows, %ids: !ids) -> !products {
  %stack = tn.constant dense<0.5> : tensor<64x32x16xf32> -> !stack
  %matrices = tn.gather %stack, %ids {axis = 0} : (!stack, !ids) -> !matrices
  %y = tn.matmul %x, %matrices : (!rows, !matrices) -> !products
  return %y : !products
}
