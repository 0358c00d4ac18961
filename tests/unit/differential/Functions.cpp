// Every scalar function on every dtype, compiled, at the values where implementations go wrong.

#include "Arrays.h"
#include "Compiled.h"
#include "Graph.h"

namespace tenon::test {
namespace {

using enum DType;

constexpr DType allDTypes[] = {F32, F64, F16, BF16, Bool, I8, U8, I16, U16, I32, U32, I64, U64};
constexpr Function allFunctions[] = {
#define TENON_FUNCTION(Name, ...) Function::Name,
#include "core/Functions.def"
};

Array edgesOf(DType dtype) {
  if (isFloat(dtype)) {
    std::vector<double> values{NAN};
    // From 1 + 2^-11 on, they lie on or just past a tie of a narrower float.
    for (double value : {0.,
                         1e-310,
                         1e-40,
                         6e-8,
                         1e-3,
                         0.25,
                         0.5,
                         0.75,
                         1.,
                         1.5,
                         2.,
                         2.5,
                         3.,
                         9.25,
                         88.5,
                         104.,
                         127.5,
                         128.,
                         255.5,
                         256.,
                         32768.,
                         65504.,
                         65536.,
                         0x1p23 + 1,
                         0x1p31,
                         0x1p32,
                         0x1p63,
                         0x1p64,
                         3e38,
                         1e300,
                         HUGE_VAL,
                         1 + 0x1p-11,
                         1 + 0x1p-11 + 0x1p-40,
                         1 + 0x1p-8,
                         1 + 0x1p-8 + 0x1p-40})
      llvm::append_values(values, value, -value);
    return Array::ofReals(dtype, {std::ssize(values)}, values);
  }
  std::vector<int64_t> values{0, 1, -1, 2, -2, 3, -3, 5, 100, 2049, 0x1010001, 0x1000001000000001};
  for (int bits : {8, 16, 32, 64})
    llvm::append_values(values, bits - 1, bits, llvm::minIntN(bits), llvm::maxIntN(bits));
  return Array::ofIntegers(dtype, {std::ssize(values)}, values);
}

/// Two vectors that hold every pair of `values`.
std::vector<Array> pairsOf(const Array &values) {
  Program program({}, [&](auto) {
    Tensor grid = broadcastTo(constant(values), {values.count(), values.count()});
    return Tensors{reshape(grid, {grid.count()}), reshape(transpose(grid, {1, 0}), {grid.count()})};
  });
  // The results may refer to the program's constants.
  std::vector<Array> pairs;
  for (const Array &result : program.run({})) {
    Array &pair = pairs.emplace_back(Array::zeros(result.dtype(), result.shape()));
    std::copy_n(result.data(), result.bytes(), pair.mutableData());
  }
  return pairs;
}

/// The spacing of the floats of `dtype` around `value`.
double lastPlace(double value, DType dtype) {
  int lowest = dtype == F64 ? -1022 : dtype == F16 ? -14 : -126;
  return std::ldexp(epsilonOf(dtype), std::max(std::ilogb(value), lowest));
}

bool isFromLibrary(Function function) {
  return function >= Function::Exp || function == Function::Pow;
}

struct Application {
  Function function;
  Tensor result;
};

std::vector<Application> applyAll(Tensor a, Tensor b) {
  std::vector<Application> applied;
  DType dtype = a.dtype();
  for (DType to : allDTypes) {
    applied.push_back({Function::Convert, convert(a, to)});
    if (dtype != Bool && to != Bool && bytesOf(to) == bytesOf(dtype))
      applied.push_back({Function::Bitcast, bitcast(a, to)});
  }
  applied.push_back({Function::Select, where(a < b, a, b)});
  for (Function function : allFunctions) {
    const FunctionInfo &info = infoOf(function);
    if (!info.accepts(dtype) || info.result == FunctionInfo::Result::Given || info.arity == 3)
      continue;
    bool divides = isInteger(dtype) && (function == Function::Div || function == Function::Rem);
    Operand operands[] = {a, divides ? where(equal(b, 0), 7, b) : b};
    applied.push_back({function, map(function, ArrayRef(operands, info.arity))});
  }
  return applied;
}

class EachDType : public testing::TestWithParam<DType> {};

TEST_P(EachDType, EveryFunctionAgreesWithTheInterpreter) {
  Dim n = Dim::symbol("n");
  std::vector<Application> applied;
  Program program(inputsOf({{n}, {n}}, GetParam()), [&](auto x) {
    applied = applyAll(x[0], x[1]);
    return llvm::map_to_vector<4>(applied, [](const Application &one) { return one.result; });
  });
  std::vector<Array> inputs = pairsOf(edgesOf(GetParam())), wanted = program.run(inputs);
  for (const std::string &target : runnableTargets())
    for (auto [one, a, b] :
         llvm::zip_equal(applied, Compiled(program, target).run(inputs), wanted)) {
      double places = !isFromLibrary(one.function) ? 0 : isHalf(b.dtype()) ? 1 : 4;
      EXPECT_EQ(firstDifference(a, b, [&](double y) { return places * lastPlace(y, b.dtype()); }),
                "")
          << infoOf(one.function).name.str() << " on " << target;
    }
}

INSTANTIATE_TEST_SUITE_P(Functions, EachDType, testing::ValuesIn(allDTypes),
                         testing::PrintToStringParamName());

TEST(Functions, VectorMathIsWithinAFewLastPlacesOfLibm) {
  // A prime stride through all bit patterns visits every binade, and each about 4000 times.
  constexpr int64_t stride = 1021;
  Array x = Array::zeros(F32, {(int64_t{1} << 32) / stride});
  for (int64_t index : llvm::seq(x.count()))
    x.set<uint32_t>(index, index * stride);
  // As `Approximations.h` and `WideFunctions.h` state them.
  using enum Function;
  struct Promise {
    Function function;
    double (*exact)(double);
    double places = 1;
  };
  const Promise promises[] = {
      {Exp, std::exp, 1.5}, {Log, std::log, 2}, {Tanh, std::tanh, 7}, {Erf, std::erf, 7},
      {Sin, std::sin},      {Cos, std::cos},    {Tan, std::tan},      {Asin, std::asin},
      {Acos, std::acos},    {Atan, std::atan},  {Expm1, std::expm1},  {Log1p, std::log1p},
      {Sinh, std::sinh},    {Cosh, std::cosh},  {Asinh, std::asinh},  {Acosh, std::acosh},
      {Atanh, std::atanh},  {Erfc, std::erfc},  {Lgamma, std::lgamma}};
  Program program(inputsOf({{Dim::symbol("n")}}), [&](auto x) {
    return llvm::map_to_vector<4>(promises, [&](auto &one) { return map(one.function, {x[0]}); });
  });

  for (const std::string &target : runnableTargets())
    for (auto [promise, got] : llvm::zip_equal(promises, Compiled(program, target).run({x}))) {
      double worst = 0, worstAt = 0;
      for (int64_t index : llvm::seq(x.count())) {
        double exact = promise.exact(x.get<float>(index)), value = got.get<float>(index);
        if (value == static_cast<float>(exact) || (std::isnan(value) && std::isnan(exact)))
          continue;
        double places = std::abs(value - exact) / lastPlace(exact, F32);
        if (!(places <= worst))
          std::tie(worst, worstAt) =
              std::pair(std::isnan(places) ? HUGE_VAL : places, x.real(index));
      }
      std::string name = infoOf(promise.function).name.str();
      RecordProperty(tenon::format("{0} on {1}", name, target), std::to_string(worst));
      EXPECT_LE(worst, promise.places) << name << "(" << worstAt << ") on " << target;
    }
}

TEST(Functions, DoublesAreWithinThreeLastPlacesOfLibm) {
  constexpr int64_t count = 1 << 18;
  Array x = Array::zeros(F64, {count});
  for (int64_t index = 0; index < count; index += 4) {
    // Any bits, the range of exp, small numbers, and the multiples of pi / 2.
    uint64_t bits = index * uint64_t{0x9e3779b97f4a7c15};
    double fraction = std::ldexp(static_cast<double>(bits), -63) - 1;
    x.set(index, bits);
    x.set(index + 1, fraction * 750);
    x.set(index + 2, fraction * 4);
    x.set(index + 3, static_cast<double>(index) * std::asin(1.0));
  }
  using enum Function;
  const Function functions[] = {Exp, Log, Sin, Cos, Tanh, Erf};
  Program program(inputsOf({{Dim::symbol("n")}}, F64), [&](auto x) {
    return llvm::map_to_vector<4>(functions, [&](Function one) { return map(one, {x[0]}); });
  });
  std::vector<Array> wanted = program.run({x});
  for (const std::string &target : runnableTargets())
    for (auto [function, got, exact] :
         llvm::zip_equal(functions, Compiled(program, target).run({x}), wanted))
      EXPECT_EQ(firstDifference(got, exact, [](double y) { return 3 * lastPlace(y, F64); }), "")
          << infoOf(function).name.str() << " on " << target;
}

TEST(Functions, RemaindersAreExact) {
  constexpr int64_t count = 1 << 18;
  Array a = Array::zeros(F32, {count}), b = Array::zeros(F32, {count});
  for (int64_t index : llvm::seq(count)) {
    // Quotients of up to 2^32, of which many are close to whole.
    b.set<uint32_t>(index, index * 16381);
    double quotient = std::exp2(static_cast<double>(index % 3301) / 100 - 1);
    a.set(index, static_cast<float>(b.real(index) * std::round(quotient)));
  }
  Dim n = Dim::symbol("n");
  Program program(inputsOf({{n}, {n}}),
                  [](auto x) { return Tensors{map(Function::Rem, {x[0], x[1]})}; });
  Array wanted = program.run({a, b})[0];
  for (const std::string &target : runnableTargets())
    EXPECT_EQ(firstDifference(Compiled(program, target).run({a, b})[0], wanted,
                              [](double) { return 0.0; }),
              "");
}

TEST(Functions, PowersAndAnglesAreWithinOneLastPlaceOfLibm) {
  constexpr int64_t count = 1 << 18;
  Array a = Array::zeros(F32, {count}), b = Array::zeros(F32, {count});
  for (int64_t index : llvm::seq(count)) {
    // Bases of every size, with exponents that take the power through the whole range of f32.
    a.set<uint32_t>(index, index * 16381);
    double exponent = static_cast<double>(index % 251 - 140) / std::log2(std::abs(a.real(index)));
    b.set(index, static_cast<float>(index % 2 == 0 ? exponent : std::round(exponent)));
  }
  Dim n = Dim::symbol("n");
  Program program(inputsOf({{n}, {n}}), [](auto x) {
    return Tensors{map(Function::Pow, {x[0], x[1]}), map(Function::Atan2, {x[0], x[1]})};
  });
  std::vector<Array> wanted = program.run({a, b});
  for (const std::string &target : runnableTargets())
    for (auto [got, exact] : llvm::zip_equal(Compiled(program, target).run({a, b}), wanted))
      EXPECT_EQ(firstDifference(got, exact, [](double y) { return lastPlace(y, F32); }), "");
}

TEST(Functions, BadIntegersAreRunTimeErrors) {
  Dim n = Dim::symbol("n");
  Program quotient(inputsOf({{n}}, I64), [](auto x) { return Tensors{100 / x[0]}; });
  Program lookup(inputsOf({{n}}, I64),
                 [](auto x) { return Tensors{gather(constant(counting({3, 20})), x[0], 0)}; });
  for (const std::string &target : runnableTargets()) {
    Compiled divide(quotient, target), pick(lookup, target);
    EXPECT_THROW(divide.run({integers({3}, {1, 2, 0})}), Error);
    EXPECT_EQ(textOf(divide.run({integers({3}, {1, 2, -3})})[0]), "i64[3] 100 50 -33");
    for (int64_t index : {int64_t{3}, int64_t{-4}, INT64_MAX, INT64_MIN})
      EXPECT_FAILS(Error, pick.run({integers({2}, {0, index})}), std::to_string(index));
  }
}

} // namespace
} // namespace tenon::test
