// RUN: tenon-opt %s --apply-requirements | FileCheck %s

!mask = !tn.tensor<[total], f32>
!old = !tn.tensor<[past], f32>
!new = !tn.tensor<[seq], f32>

// The check moves to the entry and keeps its expressions; everything else loses `total`.
// CHECK-LABEL: func @equality_retypes_earlier_ops
// CHECK-SAME: (%[[MASK:.*]]: !tn.tensor<[total], f32>, %{{.*}}: !tn.tensor<[past], f32>
// CHECK-SAME: -> !tn.tensor<[past + seq], f32>
// CHECK-NEXT: tn.require {{.*}}eq(total, past + seq)
// CHECK-NEXT: %[[REFINED:.*]] = tn.refine %[[MASK]]
// CHECK-NEXT: tn.map "neg" %[[REFINED]] {{.*}} -> !tn.tensor<[past + seq], f32>
func.func @equality_retypes_earlier_ops(%mask: !mask, %old: !old, %new: !new) -> !mask {
  %negated = tn.map "neg" %mask : (!mask) -> !mask
  tn.require {condition = #tn.condition<eq(total, past + seq)>, text = ["lengths differ"], values = #tn.dims<[]>} : () -> ()
  return %negated : !mask
}

// CHECK-LABEL: func @fact_in_a_branch_stays_there
// CHECK-SAME: -> !tn.tensor<[seq], f32>
// CHECK-NEXT: tn.if
// CHECK-NEXT: tn.require {{.*}}eq(seq, 1)
func.func @fact_in_a_branch_stays_there(%test: !tn.tensor<[], bool>, %x: !new) -> !new {
  %y = tn.if %test : (!tn.tensor<[], bool>) -> !new {
    tn.require {condition = #tn.condition<eq(seq, 1)>, text = ["too long"], values = #tn.dims<[]>} : () -> ()
    tn.yield %x : !new
  }, {
    tn.yield %x : !new
  }
  return %y : !new
}
