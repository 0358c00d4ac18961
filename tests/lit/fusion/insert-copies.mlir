// RUN: tenon-opt %s --fuse --insert-copies | FileCheck %s --implicit-check-not=tn.generate

!x = !tn.tensor<[4], f32>
!scalar = !tn.tensor<[], f32>

// CHECK-LABEL: func @each_output_has_memory_of_its_own
// CHECK: %[[EXP:.*]] = tn.generate
// CHECK: %[[SECOND:.*]] = tn.generate
// CHECK: %[[INPUT:.*]] = tn.generate
// CHECK: return %[[EXP]], %[[SECOND]], %[[INPUT]]
func.func @each_output_has_memory_of_its_own(%x: !x) -> (!x, !x, !x) {
  %y = tn.map "exp" %x : (!x) -> !x
  return %y, %y, %x : !x, !x, !x
}

// CHECK-LABEL: func @a_dead_value_is_updated_in_place
// CHECK: %[[EXP:.*]] = tn.generate
// CHECK: tn.update %[[EXP]]
func.func @a_dead_value_is_updated_in_place(%x: !x, %value: !scalar) -> !x {
  %y = tn.map "exp" %x : (!x) -> !x
  %z = tn.update %y attributes {steps = #tn.dims<[]>, independent = array<i64>} : (!x) -> !x {
  ^bb0(%current: !x):
    tn.write %value {index = #tn.dims<[0]>} : (!scalar) -> ()
  }
  return %z : !x
}

// CHECK-LABEL: func @a_live_value_is_copied_first
// CHECK: %[[EXP:.*]] = tn.generate
// CHECK: %[[COPY:.*]] = tn.generate
// CHECK: %[[UPDATED:.*]] = tn.update %[[COPY]]
// CHECK: return %[[EXP]], %[[UPDATED]]
func.func @a_live_value_is_copied_first(%x: !x, %value: !scalar) -> (!x, !x) {
  %y = tn.map "exp" %x : (!x) -> !x
  %z = tn.update %y attributes {steps = #tn.dims<[]>, independent = array<i64>} : (!x) -> !x {
  ^bb0(%current: !x):
    tn.write %value {index = #tn.dims<[0]>} : (!scalar) -> ()
  }
  return %y, %z : !x, !x
}
