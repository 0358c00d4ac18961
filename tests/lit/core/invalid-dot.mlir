// RUN: tenon-opt %s --split-input-file --verify-function --verify-diagnostics

func.func @four_bits_are_valid(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 8, 16, 4], u8>, %s: !tn.tensor<[1, 2, 16], bf16>, %z: !tn.tensor<[1, 2, 16], u8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, group_size = 32, bits = 4} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 8, j, k % 4]>} : (!tn.tensor<[1, 8, 16, 4], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %s0 = tn.load %s, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], bf16>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], bf16>
      %z0 = tn.load %z, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      tn.yield %x0, %w0, %s0, %z0 : !tn.tensor<[], f32>, !tn.tensor<[], u8>, !tn.tensor<[], bf16>, !tn.tensor<[], u8>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_true_range_is_valid(%x: !tn.tensor<[64, 64], u8>) {
  %w = tn.constant dense<64> : tensor<1x16x16x4xi8> -> !tn.tensor<[1, 16, 16, 4], i8>
  %y = tn.generate : () -> !tn.tensor<[64, 16], i32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    %sum = tn.dot gemm packed u8i8i32 attributes {extents = #tn.dims<[64]>, range = array<i64: -64, 64>} : () -> !tn.tensor<[], i32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], u8>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 4, j, k % 4]>} : (!tn.tensor<[1, 16, 16, 4], i8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], i8>
      tn.yield %x0, %w0 : !tn.tensor<[], u8>, !tn.tensor<[], i8>
    }
    tn.yield %sum : !tn.tensor<[], i32>
  }
  return
}

// -----

func.func @a_computed_left_factor(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs a left factor that is a load}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %neg = tn.map "neg" %x0 : (!tn.tensor<[], f32>) -> !tn.tensor<[], f32>
      tn.yield %neg, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_computed_right_factor(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs a right factor that is made of loads}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %neg = tn.map "neg" %w0 : (!tn.tensor<[], f32>) -> !tn.tensor<[], f32>
      tn.yield %x0, %neg : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_strided_left_factor(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs contiguous factors}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[k, i]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @floats_for_integer_arithmetic(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs u8 and i8 factors and an i32 sum}}
    %sum = tn.dot gemm packed u8i8i32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @another_accumulator(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f64> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs an f32 left factor and sum}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f64> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f64>
  }
  return
}

// -----

func.func @codes_without_a_scale(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], i8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs an f32 right factor}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], i8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], i8>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], i8>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_group_size_without_a_scale(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs a `group_size` if and only if}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, group_size = 32} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @another_group_size(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 8, 16, 4], u8>, %s: !tn.tensor<[1, 2, 16], bf16>, %z: !tn.tensor<[1, 2, 16], u8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs to read a packed operand at the index}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, group_size = 16, bits = 4} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 8, j, k % 4]>} : (!tn.tensor<[1, 8, 16, 4], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %s0 = tn.load %s, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], bf16>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], bf16>
      %z0 = tn.load %z, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      tn.yield %x0, %w0, %s0, %z0 : !tn.tensor<[], f32>, !tn.tensor<[], u8>, !tn.tensor<[], bf16>, !tn.tensor<[], u8>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @four_bits_read_as_eight(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 8, 16, 4], u8>, %s: !tn.tensor<[1, 2, 16], bf16>, %z: !tn.tensor<[1, 2, 16], u8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs a packed operand to have the shape of panels}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, group_size = 32} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 8, j, k % 4]>} : (!tn.tensor<[1, 8, 16, 4], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %s0 = tn.load %s, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], bf16>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], bf16>
      %z0 = tn.load %z, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      tn.yield %x0, %w0, %s0, %z0 : !tn.tensor<[], f32>, !tn.tensor<[], u8>, !tn.tensor<[], bf16>, !tn.tensor<[], u8>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @three_bits(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 8, 16, 4], u8>, %s: !tn.tensor<[1, 2, 16], bf16>, %z: !tn.tensor<[1, 2, 16], u8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs `bits` to be 4}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, group_size = 32, bits = 3} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 8, j, k % 4]>} : (!tn.tensor<[1, 8, 16, 4], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %s0 = tn.load %s, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], bf16>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], bf16>
      %z0 = tn.load %z, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      tn.yield %x0, %w0, %s0, %z0 : !tn.tensor<[], f32>, !tn.tensor<[], u8>, !tn.tensor<[], bf16>, !tn.tensor<[], u8>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @unsigned_codes_without_zero_points(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], u8>, %s: !tn.tensor<[1, 2, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs codes of i8}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, group_size = 32} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], u8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %s0 = tn.load %s, %j, %k {index = #tn.dims<[0, k / 32, j]>} : (!tn.tensor<[1, 2, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0, %s0 : !tn.tensor<[], f32>, !tn.tensor<[], u8>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_matrix_called_packed(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs a packed operand to have the shape of panels}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[k, j]>} : (!tn.tensor<[64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @panels_read_backwards(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs to read a packed operand at the index}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, 63 - k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @strided_bytes(%x: !tn.tensor<[64, 64], u8>, %w: !tn.tensor<[1, 16, 16, 4], i8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], i32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs floats and one extent for a strided gemm}}
    %sum = tn.dot gemm strided u8i8i32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], i32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], u8>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 4, j, k % 4]>} : (!tn.tensor<[1, 16, 16, 4], i8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], i8>
      tn.yield %x0, %w0 : !tn.tensor<[], u8>, !tn.tensor<[], i8>
    }
    tn.yield %sum : !tn.tensor<[], i32>
  }
  return
}

// -----

func.func @a_packed_depthwise(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs a strided operand}}
    %sum = tn.dot depthwise packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @winograd_without_a_window(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{needs packed floats and a 3 x 3 window}}
    %sum = tn.dot winograd4 packed f32f32f32 attributes {extents = #tn.dims<[64]>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_range_on_floats(%x: !tn.tensor<[64, 64], f32>, %w: !tn.tensor<[1, 64, 16], f32>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], f32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{and integer arithmetic}}
    %sum = tn.dot gemm packed f32f32f32 attributes {extents = #tn.dims<[64]>, range = array<i64: -64, 64>} : () -> !tn.tensor<[], f32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], f32>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k, j]>} : (!tn.tensor<[1, 64, 16], f32>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], f32>
      tn.yield %x0, %w0 : !tn.tensor<[], f32>, !tn.tensor<[], f32>
    }
    tn.yield %sum : !tn.tensor<[], f32>
  }
  return
}

// -----

func.func @a_weight_outside_its_range(%x: !tn.tensor<[64, 64], u8>) {
  %w = tn.constant dense<65> : tensor<1x16x16x4xi8> -> !tn.tensor<[1, 16, 16, 4], i8>
  %y = tn.generate : () -> !tn.tensor<[64, 16], i32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{known to be within `range`}}
    %sum = tn.dot gemm packed u8i8i32 attributes {extents = #tn.dims<[64]>, range = array<i64: -64, 64>} : () -> !tn.tensor<[], i32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], u8>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 4, j, k % 4]>} : (!tn.tensor<[1, 16, 16, 4], i8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], i8>
      tn.yield %x0, %w0 : !tn.tensor<[], u8>, !tn.tensor<[], i8>
    }
    tn.yield %sum : !tn.tensor<[], i32>
  }
  return
}

// -----

func.func @a_range_on_an_input(%x: !tn.tensor<[64, 64], u8>, %w: !tn.tensor<[1, 16, 16, 4], i8>) {
  %y = tn.generate : () -> !tn.tensor<[64, 16], i32> {
  ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
    // expected-error @+1 {{known to be within `range`}}
    %sum = tn.dot gemm packed u8i8i32 attributes {extents = #tn.dims<[64]>, range = array<i64: -64, 64>} : () -> !tn.tensor<[], i32> {
    ^bb0(%k: !tn.symbol<k>):
      %x0 = tn.load %x, %i, %k {index = #tn.dims<[i, k]>} : (!tn.tensor<[64, 64], u8>, !tn.symbol<i>, !tn.symbol<k>) -> !tn.tensor<[], u8>
      %w0 = tn.load %w, %j, %k {index = #tn.dims<[0, k / 4, j, k % 4]>} : (!tn.tensor<[1, 16, 16, 4], i8>, !tn.symbol<j>, !tn.symbol<k>) -> !tn.tensor<[], i8>
      tn.yield %x0, %w0 : !tn.tensor<[], u8>, !tn.tensor<[], i8>
    }
    tn.yield %sum : !tn.tensor<[], i32>
  }
  return
}
