// RUN: tenon-opt %s --split-input-file --verify-function --verify-diagnostics

!square = !tn.tensor<[8, 8], f32>
!scalar = !tn.tensor<[], f32>

func.func @a_reversed_row_is_valid(%x: !square) {
  %y = tn.group : () -> !square {
    %first = tn.generate : () -> !square {
    ^bb0(%a: !tn.symbol<a>, %b: !tn.symbol<b>):
      %0 = tn.load %x, %a, %b {index = #tn.dims<[a, b]>} : (!square, !tn.symbol<a>, !tn.symbol<b>) -> !scalar
      tn.yield %0 : !scalar
    }
    %second = tn.generate : () -> !square {
    ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
      %0 = tn.load %first, %i, %j {index = #tn.dims<[i, 7 - j]>} : (!square, !tn.symbol<i>, !tn.symbol<j>) -> !scalar
      tn.yield %0 : !scalar
    }
    tn.yield %second : !square
  }
  return
}

// -----

!square = !tn.tensor<[8, 8], f32>
!scalar = !tn.tensor<[], f32>

func.func @a_column(%x: !square) {
  // expected-error @+1 {{needs each row to read only the same row}}
  %y = tn.group : () -> !square {
    %first = tn.generate : () -> !square {
    ^bb0(%a: !tn.symbol<a>, %b: !tn.symbol<b>):
      %0 = tn.load %x, %a, %b {index = #tn.dims<[a, b]>} : (!square, !tn.symbol<a>, !tn.symbol<b>) -> !scalar
      tn.yield %0 : !scalar
    }
    %second = tn.generate : () -> !square {
    ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
      %0 = tn.load %first, %i, %j {index = #tn.dims<[j, i]>} : (!square, !tn.symbol<i>, !tn.symbol<j>) -> !scalar
      tn.yield %0 : !scalar
    }
    tn.yield %second : !square
  }
  return
}

// -----

!square = !tn.tensor<[8, 8], f32>
!scalar = !tn.tensor<[], f32>

func.func @another_row(%x: !square) {
  // expected-error @+1 {{needs each row to read only the same row}}
  %y = tn.group : () -> !square {
    %first = tn.generate : () -> !square {
    ^bb0(%a: !tn.symbol<a>, %b: !tn.symbol<b>):
      %0 = tn.load %x, %a, %b {index = #tn.dims<[a, b]>} : (!square, !tn.symbol<a>, !tn.symbol<b>) -> !scalar
      tn.yield %0 : !scalar
    }
    %second = tn.generate : () -> !square {
    ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
      %0 = tn.load %first, %i, %j {index = #tn.dims<[7 - i, j]>} : (!square, !tn.symbol<i>, !tn.symbol<j>) -> !scalar
      tn.yield %0 : !scalar
    }
    tn.yield %second : !square
  }
  return
}

// -----

!square = !tn.tensor<[8, 8], f32>
!scalar = !tn.tensor<[], f32>

func.func @an_inner_result(%x: !square) {
  // expected-error @+1 {{to yield the last}}
  %y = tn.group : () -> !square {
    %first = tn.generate : () -> !square {
    ^bb0(%a: !tn.symbol<a>, %b: !tn.symbol<b>):
      %0 = tn.load %x, %a, %b {index = #tn.dims<[a, b]>} : (!square, !tn.symbol<a>, !tn.symbol<b>) -> !scalar
      tn.yield %0 : !scalar
    }
    %second = tn.generate : () -> !square {
    ^bb0(%i: !tn.symbol<i>, %j: !tn.symbol<j>):
      %0 = tn.load %first, %i, %j {index = #tn.dims<[i, j]>} : (!square, !tn.symbol<i>, !tn.symbol<j>) -> !scalar
      tn.yield %0 : !scalar
    }
    tn.yield %first : !square
  }
  return
}
