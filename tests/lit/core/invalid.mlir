// RUN: tenon-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{there is no element type 'f8'}}
func.func private @unknown_dtype(!tn.tensor<[n], f8>)

// -----

// expected-error @+1 {{expected a name or a number}}
func.func private @unknown_size(!tn.tensor<[?], f32>)

// -----

// expected-error @+1 {{n + 1 is not a symbol}}
func.func private @symbol_of_a_sum(!tn.symbol<n + 1>)

// -----

func.func @constant_of_another_shape() {
  // expected-error @+1 {{needs dense elements of its shape and element size}}
  %0 = tn.constant dense<1.0> : tensor<2xf32> -> !tn.tensor<[3], f32>
  return
}

// -----

func.func @implicit_broadcast(%a: !tn.tensor<[n], f32>, %b: !tn.tensor<[1], f32>) {
  // expected-error @+1 {{needs operands of its own shape}}
  %0 = tn.map "add" %a, %b : (!tn.tensor<[n], f32>, !tn.tensor<[1], f32>) -> !tn.tensor<[n], f32>
  return
}

// -----

func.func @implicit_promotion(%a: !tn.tensor<[n], f16>, %b: !tn.tensor<[n], f32>) {
  // expected-error @+1 {{needs operands of one dtype}}
  %0 = tn.map "add" %a, %b : (!tn.tensor<[n], f16>, !tn.tensor<[n], f32>) -> !tn.tensor<[n], f32>
  return
}

// -----

func.func @function_outside_its_domain(%a: !tn.tensor<[n], i32>) {
  // expected-error @+1 {{needs a dtype that its function accepts}}
  %0 = tn.map "exp" %a : (!tn.tensor<[n], i32>) -> !tn.tensor<[n], i32>
  return
}

// -----

func.func @repeated_axis(%a: !tn.tensor<[n, n], f32>) {
  // expected-error @+1 {{needs a permutation of its operand's axes}}
  %0 = tn.transpose %a {permutation = array<i64: 0, 0>} : (!tn.tensor<[n, n], f32>) -> !tn.tensor<[n, n], f32>
  return
}

// -----

func.func @parts_that_differ(%a: !tn.tensor<[2, m], f32>, %b: !tn.tensor<[2, n], f32>) {
  // expected-error @+1 {{needs parts that differ from the result only along the axis}}
  %0 = tn.concat %a, %b {axis = 0} : (!tn.tensor<[2, m], f32>, !tn.tensor<[2, n], f32>) -> !tn.tensor<[4, m], f32>
  return
}

// -----

func.func @reduction_that_depends_on_order(%a: !tn.tensor<[n], f32>) {
  // expected-error @+1 {{needs add, mul, min or max}}
  %0 = tn.reduce "sub" %a {axes = array<i64: 0>} : (!tn.tensor<[n], f32>) -> !tn.tensor<[1], f32>
  return
}

// -----

func.func @depths_that_differ(%a: !tn.tensor<[m, n], f32>) {
  // expected-error @+1 {{needs equal inner dims}}
  %0 = tn.matmul %a, %a : (!tn.tensor<[m, n], f32>, !tn.tensor<[m, n], f32>) -> !tn.tensor<[m, n], f32>
  return
}

// -----

func.func @branches_that_differ(%go: !tn.tensor<[], bool>, %a: !tn.tensor<[m], f32>, %b: !tn.tensor<[n], f32>) {
  // expected-error @+1 {{needs to yield its types}}
  %0 = tn.if %go : (!tn.tensor<[], bool>) -> !tn.tensor<[m], f32> {
    tn.yield %a : !tn.tensor<[m], f32>
  }, {
    tn.yield %b : !tn.tensor<[n], f32>
  }
  return
}

// -----

func.func @load_outside_a_body(%a: !tn.tensor<[4], f32>) {
  // expected-error @+1 {{needs to be in a scalar body}}
  %0 = tn.load %a {index = #tn.dims<[0]>} : (!tn.tensor<[4], f32>) -> !tn.tensor<[], f32>
  return
}

// -----

func.func @tensor_in_a_body(%a: !tn.tensor<[], f32>) {
  // expected-error @+1 {{needs a body of scalar ops}}
  %0 = tn.generate : () -> !tn.tensor<[4], f32> {
  ^bb0(%i: !tn.symbol<i>):
    %all = tn.iota : () -> !tn.tensor<[4], i64>
    tn.yield %a : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @too_few_scales(%codes: !tn.tensor<[40], u8>, %scales: !tn.tensor<[2], f32>, %zero: !tn.tensor<[1], u8>) {
  // expected-error @+1 {{needs parameters whose dims are 1 or the number of blocks}}
  %0 = tn.dequantize %codes, %scales, %zero {blocks = array<i64: 16>}
      : (!tn.tensor<[40], u8>, !tn.tensor<[2], f32>, !tn.tensor<[1], u8>) -> !tn.tensor<[40], f32>
  return
}

// -----

func.func @empty_blocks(%codes: !tn.tensor<[4], u8>, %scale: !tn.tensor<[1], f32>, %zero: !tn.tensor<[1], u8>) {
  // expected-error @+1 {{needs a positive block size for each axis}}
  %0 = tn.dequantize %codes, %scale, %zero {blocks = array<i64: 0>}
      : (!tn.tensor<[4], u8>, !tn.tensor<[1], f32>, !tn.tensor<[1], u8>) -> !tn.tensor<[4], f32>
  return
}

// -----

func.func @too_many_bits(%x: !tn.tensor<[4], f32>, %scale: !tn.tensor<[1], f32>, %zero: !tn.tensor<[1], u8>) {
  // expected-error @+1 {{needs codes of 1 to 8 bits}}
  %0 = tn.quantize %x, %scale, %zero {bits = 9}
      : (!tn.tensor<[4], f32>, !tn.tensor<[1], f32>, !tn.tensor<[1], u8>) -> !tn.tensor<[4], u8>
  return
}

// -----

func.func @floats_without_a_scale(%codes: !tn.tensor<[4], u8>, %zero: !tn.tensor<[1], u8>) {
  // expected-error @+1 {{needs f32 values and scales, or integers and no scale}}
  %0 = tn.dequantize %codes, %zero : (!tn.tensor<[4], u8>, !tn.tensor<[1], u8>) -> !tn.tensor<[4], f32>
  return
}

// -----

func.func @zero_of_the_other_sign(%codes: !tn.tensor<[4], u8>, %zero: !tn.tensor<[1], i8>) {
  // expected-error @+1 {{needs zero points of its codes' dtype, i32 or f32}}
  %0 = tn.dequantize %codes, %zero : (!tn.tensor<[4], u8>, !tn.tensor<[1], i8>) -> !tn.tensor<[4], i32>
  return
}
