//===- Arrays.cpp - DLPack in and out -------------------------------------===//

#include "Native.h"

#include <algorithm>

using namespace mlir::fpq;
using namespace mlir::fpq::python;
using Code = nb::dlpack::dtype_code;

static constexpr nb::dlpack::dtype describe(Code code, uint8_t bits) {
  return {static_cast<uint8_t>(code), bits, 1};
}

/// The first row of each element is what results have.
static constexpr std::pair<FpqElement, nb::dlpack::dtype> kElements[] = {
    {FpqBool, describe(Code::Bool, 8)},    {FpqI8, describe(Code::Int, 8)},
    {FpqI16, describe(Code::Int, 16)},     {FpqI32, describe(Code::Int, 32)},
    {FpqI64, describe(Code::Int, 64)},     {FpqF16, describe(Code::Float, 16)},
    {FpqBF16, describe(Code::Bfloat, 16)}, {FpqF32, describe(Code::Float, 32)},
    {FpqF64, describe(Code::Float, 64)},   {FpqI8, describe(Code::UInt, 8)},
    {FpqBF16, describe(Code::UInt, 16)},   {FpqI32, describe(Code::UInt, 32)},
    {FpqI64, describe(Code::UInt, 64)}};

FpqArray python::view(const Borrowed &array) {
  const auto *row =
      std::find_if(std::begin(kElements), std::end(kElements),
                   [&](auto entry) { return entry.second == array.dtype(); });
  if (row == std::end(kElements) || array.ndim() > FPQ_MAX_RANK)
    throw Error("expected an array of floats, integers or bools, up to rank " +
                std::to_string(FPQ_MAX_RANK));
  FpqArray result{const_cast<void *>(array.data()),
                  row->first,
                  static_cast<int32_t>(array.ndim()),
                  {},
                  nullptr};
  std::copy_n(array.shape_ptr(), array.ndim(), result.sizes);
  return result;
}

std::vector<FpqArray> python::view(const std::vector<Borrowed> &arrays) {
  std::vector<FpqArray> views;
  views.reserve(arrays.size());
  for (const Borrowed &array : arrays)
    views.push_back(view(array));
  return views;
}

void Delivery::useStream() const {
  if (device >= 0)
    fpqUseStream(
        reinterpret_cast<void *>(stream)); // NOLINT(performance-no-int-to-ptr)
}

nb::object Delivery::deliver(const FpqArray &array) const {
  // It is freed in the order of the stream that made it.
  using Owned = std::pair<FpqArray, Delivery>;
  nb::capsule owner(new Owned(array, *this), [](void *data) noexcept {
    auto *owned = static_cast<Owned *>(data);
    owned->second.useStream();
    fpqArrayFree(&owned->first);
    delete owned;
  });
  return share(array, owner);
}

nb::object Delivery::share(const FpqArray &array, nb::handle owner) const {
  size_t shape[FPQ_MAX_RANK];
  std::copy_n(array.sizes, array.rank, shape);
  nb::dlpack::dtype dtype = kElements[array.element].second;
  if (form == Form::NumPy && array.element == FpqBF16)
    dtype = describe(Code::UInt, 16);
  auto deliverAs = [&](auto framework) {
    return nb::cast(nb::ndarray<decltype(framework)>(
        array.data, array.rank, shape, owner, nullptr, dtype,
        device < 0 ? nb::device::cpu::value : nb::device::cuda::value,
        std::max(device, 0)));
  };
  return form == Form::NumPy     ? deliverAs(nb::numpy())
         : form == Form::Capsule ? deliverAs(nb::no_framework())
                                 : deliverAs(nb::array_api());
}

nb::list Delivery::deliver(const std::vector<FpqArray> &arrays) const {
  nb::list list;
  for (const FpqArray &array : arrays)
    list.append(deliver(array));
  return list;
}

void python::bindArrays(nb::module_ &module) {
  nb::enum_<Delivery::Form>(module, "Form")
      .value("NUMPY", Delivery::Form::NumPy)
      .value("CAPSULE", Delivery::Form::Capsule)
      .value("DLPACK", Delivery::Form::DLPack);
  nb::class_<Delivery>(module, "Delivery")
      .def(nb::init<Delivery::Form, int, uintptr_t>())
      .def_rw("memory", &Delivery::memory)
      .def("synchronize",
           [](const Delivery &self) {
             self.useStream();
             checkUnlocked(fpqSynchronize);
           })
      .def("transfer",
           [](const Delivery &self, const Borrowed &source) {
             FpqArray input = view(source), result;
             bool toDevice = source.device_type() == nb::device::cpu::value;
             MlirContext context = Context::getShared();
             self.useStream();
             checkUnlocked([&] {
               return fpqArrayTransfer(context, &input, toDevice, &result);
             });
             return (toDevice ? self : Delivery()).deliver(result);
           })
      .def("reshape", [](const Delivery &self, Borrowed source,
                         const std::vector<int64_t> &shape) {
        FpqArray array = view(source);
        array.rank =
            static_cast<int32_t>(std::min<size_t>(shape.size(), FPQ_MAX_RANK));
        std::copy_n(shape.begin(), array.rank, array.sizes);
        nb::capsule owner(
            new Borrowed(std::move(source)),
            [](void *data) noexcept { delete static_cast<Borrowed *>(data); });
        return self.share(array, owner);
      });

  module.def("describe", [](const Borrowed &array) {
    FpqArray fields = view(array);
    return std::pair(std::vector(fields.sizes, fields.sizes + fields.rank),
                     static_cast<int>(fields.element));
  });
  module.def("is_dense", [](nb::handle array) {
    Borrowed dense;
    return nb::try_cast(array, dense, /*convert=*/false);
  });
  module.def("get_device", [] {
    std::pair<int, int> device;
    check(fpqGetDevice(&device.first, &device.second));
    return device;
  });
}
