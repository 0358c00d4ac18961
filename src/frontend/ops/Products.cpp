#include "frontend/ops/Products.h"

namespace tenon {

Tensor matrixProduct(Tensor a, Tensor b) {
  check(a.rank() >= 1 && b.rank() >= 1, "a scalar has no matrix product");
  Tensor result = matmul(a.rank() == 1 ? unsqueeze(a, 0) : a, b.rank() == 1 ? unsqueeze(b, 1) : b);
  if (a.rank() == 1)
    result = squeeze(result, -2);
  return b.rank() == 1 ? squeeze(result, -1) : result;
}

} // namespace tenon
