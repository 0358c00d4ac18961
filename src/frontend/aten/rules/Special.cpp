/// `torch.special`, and the functions of a float's bits.

#include "frontend/ops/Special.h"

#include "frontend/aten/Pointwise.h"
#include "frontend/aten/Promotion.h"
#include "frontend/ops/Arithmetic.h"

namespace tenon::aten {
namespace {

using Operands = ArrayRef<Tensor>;

/// `function` of each element of the operands, as f64 scalars.
Tensor elementwise(Operands operands, function_ref<Tensor(Operands)> function) {
  Dims shape;
  for (Tensor x : operands)
    shape = broadcastShapes(shape, x.shape());
  auto wide = llvm::map_to_vector<2>(
      operands, [&](Tensor x) { return broadcastTo(convert(x, DType::F64), shape); });
  return generate(shape, [&](Index index) {
    return function(llvm::map_to_vector<2>(wide, [&](Tensor x) { return x.at(index); }));
  });
}

Rule ofOne(const std::function<Tensor(Tensor)> &function) {
  return unary(Yields::Float, [=](Tensor x) {
    return elementwise(x, [&](Operands each) { return function(each[0]); });
  });
}

Rule ofTwo(const std::function<Tensor(Tensor, Tensor)> &function) {
  return binary(Yields::Float, [=](Tensor a, Tensor b) {
    return elementwise({a, b}, [&](Operands each) { return function(each[0], each[1]); });
  });
}

Values polygamma(const Call &call) {
  auto order = static_cast<double>(call.integer(0));
  check(order >= 0, "the order cannot be negative");
  auto derivative = [=](Tensor x) {
    return zeta(scalar(order + 1, DType::F64), x) * (-std::pow(-1, order) * std::tgamma(order + 1));
  };
  return (order == 0 ? ofOne(digamma) : ofOne(derivative)).build({call.value(1)});
}

/// The next polynomial, from the argument, the present degree and the last two polynomials.
using Recurrence = Tensor (*)(Tensor x, Tensor k, Tensor present, Tensor previous);

/// A family that starts with 1 and `slope * x + offset`. A negative degree gives 0.
struct Polynomials {
  double slope;
  double offset;
  Recurrence next;

  Tensor operator()(Tensor x, Tensor degree) const {
    Tensor whole = convert(where(abs(degree) < 0x1p31, degree, -1), DType::I64);
    Tensors start{scalar(1, DType::F64), slope * x + offset};
    Tensors last = fold(max(bind(whole), 0), start, [&](Dim k, Operands pair) -> Tensors {
      return {pair[1], next(x, fromDim(k + 1, DType::F64), pair[1], pair[0])};
    });
    return where(whole < 0, 0, last[0]);
  }
};

void addPolynomials(Rules &rules) {
  auto add = [&](StringRef name, const std::function<Tensor(Tensor, Tensor)> &family) {
    rules.add(format("special_{0} special_{0}.x_scalar special_{0}.n_scalar", name), ofTwo(family));
  };
  Recurrence chebyshev = [](Tensor x, Tensor, Tensor p, Tensor q) { return 2 * x * p - q; };
  for (auto [kind, family] : {std::pair("t", Polynomials{1, 0, chebyshev}),
                              {"u", {2, 0, chebyshev}},
                              {"v", {2, -1, chebyshev}},
                              {"w", {2, 1, chebyshev}}}) {
    add(format("chebyshev_polynomial_{0}", kind), family);
    add(format("shifted_chebyshev_polynomial_{0}", kind),
        [=](Tensor x, Tensor degree) { return family(2 * x - 1, degree); });
  }
  auto addRecurrence = [&](StringRef name, double slope, double offset, Recurrence next) {
    add(name, Polynomials{slope, offset, next});
  };
  addRecurrence("hermite_polynomial_h", 2, 0,
                [](Tensor x, Tensor k, Tensor p, Tensor q) { return 2 * (x * p - k * q); });
  addRecurrence("hermite_polynomial_he", 1, 0,
                [](Tensor x, Tensor k, Tensor p, Tensor q) { return x * p - k * q; });
  addRecurrence("laguerre_polynomial_l", -1, 1, [](Tensor x, Tensor k, Tensor p, Tensor q) {
    return ((2 * k + 1 - x) * p - k * q) / (k + 1);
  });
  addRecurrence("legendre_polynomial_p", 1, 0, [](Tensor x, Tensor k, Tensor p, Tensor q) {
    return ((2 * k + 1) * x * p - k * q) / (k + 1);
  });
}

Tensor besselI(int order, Tensor x) { return scaledBesselI(order, x) * exp(abs(x)); }

void addBessel(Rules &rules) {
  for (int order : {0, 1}) {
    auto add = [&](const char *ops, Tensor (*function)(int, Tensor)) {
      rules.add(llvm::formatv(ops, order).str(), ofOne(std::bind_front(function, order)));
    };
    add("special_bessel_j{0}", besselJ);
    add("special_bessel_y{0}", besselY);
    add("special_i{0} special_modified_bessel_i{0}", besselI);
    add("special_i{0}e", scaledBesselI);
    add("special_modified_bessel_k{0}",
        [](int n, Tensor x) { return scaledBesselK(n, x) * exp(-x); });
    add("special_scaled_modified_bessel_k{0}", scaledBesselK);
  }
  rules.add("i0", ofOne(std::bind_front(besselI, 0)));
  rules.add("special_airy_ai", ofOne(airyAi));
  rules.add("special_spherical_bessel_j0", ofOne([](Tensor x) {
              return where(equal(x, 0), 1, where(equal(abs(x), infinity), 0, sin(x) / x));
            }));
}

/// The size is followed by `given` of the arguments `periodic, beta`, and then by the dtype.
Tensor kaiserWindow(size_t given, const Call &call) {
  Dim size = call.dim(0);
  Tensor beta = given > 1 ? abs(call.scalar(2, DType::F64)) : scalar(12, DType::F64);
  Tensor half = fromDim(given == 0 || call.flag(1) ? size : size - 1, DType::F64) / 2;
  Tensor reach = beta * sqrt(1 - square(convert(iota(size), DType::F64) / half - 1));
  Tensor window = elementwise({reach, beta}, [](Operands x) {
    return scaledBesselI(0, x[0]) / scaledBesselI(0, x[1]) * exp(x[0] - x[1]);
  });
  return convert(where(holds(eq(size, 1)), 1, window), call.dtype(given + 1, defaultFloat()));
}

Values splitExponent(const Call &call) {
  check(isFloat(call[0].dtype()), "it needs floats");
  constexpr int fractionBits = 52;
  constexpr int exponentOfHalf = 1022;
  Tensor x = convert(call[0], DType::F64);
  Tensor isSubnormal = abs(x) < 0x1p-1022;
  Tensor bits = bitcast(where(isSubnormal, x * 0x1p52, x), DType::I64);
  Tensor shift = (shiftRight(bits, fractionBits) & 0x7ff) - exponentOfHalf;
  Tensor isPlain = (abs(x) > 0) & (abs(x) < infinity);
  Tensor mantissa = where(isPlain, bitcast(bits - shiftLeft(shift, fractionBits), DType::F64), x);
  Tensor exponent = where(isPlain, where(isSubnormal, shift - fractionBits, shift), 0);
  return {convert(mantissa, call[0].dtype()), convert(exponent, DType::I32)};
}

/// The floats of one sign are ordered as their bits are.
Values nextAfter(const Call &call) {
  DType dtype = resultType({call.value(0), call.value(1)});
  check(isFloat(dtype), "it needs floats");
  DType integer = isHalf(dtype) ? DType::I16 : dtype == DType::F32 ? DType::I32 : DType::I64;
  Tensor x = convert(call[0], dtype);
  Tensor goal = convert(call[1], dtype);
  Tensor bits = bitcast(x, integer);
  Tensor next = bitcast(where((x < goal) ^ (x < 0), bits + 1, bits - 1), dtype);
  Tensor least = bitcast(scalar(1, integer), dtype);
  next = where(equal(x, 0), where(goal < 0, -least, least), next);
  return where(isNaN(x), x, where(equal(x, goal) | isNaN(goal), goal, next));
}

} // namespace

void addSpecialRules(Rules &rules) {
  addPolynomials(rules);
  addBessel(rules);
  rules.add("kaiser_window", std::bind_front(kaiserWindow, 0));
  rules.add("kaiser_window.periodic", std::bind_front(kaiserWindow, 1));
  rules.add("kaiser_window.beta", std::bind_front(kaiserWindow, 2));

  rules.add("digamma special_digamma special_psi", ofOne(digamma));
  rules.add("polygamma special_polygamma", Strides::Following, polygamma);
  // This takes its tensor first.
  rules.add("polygamma_", inPlace({[](const Call &call) {
              return polygamma({{call.value(1), call.value(0)}});
            }}));
  rules.add("special_zeta special_zeta.self_scalar special_zeta.other_scalar", ofTwo(zeta));
  rules.add("igamma special_gammainc",
            ofTwo([](Tensor a, Tensor x) { return incompleteGamma(a, x, /*isUpper=*/false); }));
  rules.add("igammac special_gammaincc",
            ofTwo([](Tensor a, Tensor x) { return incompleteGamma(a, x, /*isUpper=*/true); }));

  rules.add("erfinv special_erfinv", ofOne(inverseErf));
  rules.add("special_erfcx", ofOne(scaledErfc));
  rules.add("special_log_ndtr", ofOne(logNormalCdf));
  rules.add("special_ndtri", ofOne(inverseNormalCdf));

  rules.add("frexp.Tensor", Strides::Following, splitExponent);
  rules.add("nextafter", Strides::Following, nextAfter);
}

} // namespace tenon::aten
