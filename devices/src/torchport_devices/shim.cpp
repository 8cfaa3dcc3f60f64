// What PyTorch lets only C++ give a device: an allocator, a device guard, hooks and a generator.
// Tensors point into a reserved, inaccessible range. An offset into that range is all that a device is told.
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <sys/mman.h>
#include <torch/library.h>

#include <cstring>
#include <map>
#include <mutex>
#include <set>

namespace {

constexpr auto TYPE = c10::DeviceType::PrivateUse1;
constexpr auto KEY = c10::DispatchKey::PrivateUse1;
const c10::Device DEVICE(TYPE, 0);
constexpr size_t ALIGNMENT = 64;

size_t aligned(size_t size) { return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT; }

// Set only by a device that queues its work and keeps a buffer for each block: see shim_use_buffers.
void (*wait_for_device)() = nullptr;
void (*release_buffers)() = nullptr;

at::Tensor bytes_at(const void* address, size_t size) {
  c10::Storage storage({}, size, c10::DataPtr(const_cast<void*>(address), DEVICE));
  auto tensor = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(KEY), caffe2::TypeMeta::Make<uint8_t>());
  tensor.unsafeGetTensorImpl()->set_sizes_contiguous({static_cast<int64_t>(size)});
  return tensor;
}

struct Allocator final : c10::DeviceAllocator {
  char* base;
  size_t capacity, largest;
  std::map<char*, size_t> gaps, blocks;
  std::set<char*> freed;
  c10::CachingDeviceAllocator::DeviceStats stats;
  std::mutex mutex;

  c10::DataPtr allocate(size_t requested) override;

  void release(char* start) {
    std::lock_guard lock(mutex);
    size_t size = aligned(blocks.extract(start).mapped());
    if (release_buffers) freed.insert(start);
    stats.allocated_bytes[0].decrease(size);
    auto after = gaps.lower_bound(start);
    if (after != gaps.end() && after->first == start + size) {
      size += after->second;
      after = gaps.erase(after);
    }
    if (after != gaps.begin() && std::prev(after)->first + std::prev(after)->second == start) {
      std::prev(after)->second += size;
    } else {
      gaps[start] = size;
    }
  }

  void copy_data(void* to, const void* from, size_t size) const override {
    if (size) bytes_at(to, size).copy_(bytes_at(from, size));
  }
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {
    if (release_buffers) release_buffers();
  }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
    std::lock_guard lock(mutex);
    stats.reserved_bytes = stats.allocated_bytes;
    return stats;
  }
  void resetAccumulatedStats(c10::DeviceIndex) override { stats.allocated_bytes[0].reset_accumulated(); }
  void resetPeakStats(c10::DeviceIndex) override { stats.allocated_bytes[0].reset_peak(); }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex) override {
    return {capacity - stats.allocated_bytes[0].current, capacity};
  }
};

// Never destroyed: tensors outlive static destructors.
Allocator& allocator = *new Allocator;
std::string& advice_when_full = *new std::string;

c10::DataPtr Allocator::allocate(size_t requested) {
  if (!requested) return {nullptr, DEVICE};
  std::lock_guard lock(mutex);
  size_t size = aligned(requested);
  auto gap = std::find_if(gaps.begin(), gaps.end(), [&](auto& gap) { return gap.second >= size; });
  bool fits = requested <= largest && stats.allocated_bytes[0].current + size <= capacity && gap != gaps.end();
  TORCH_CHECK_WITH(OutOfMemoryError, fits, c10::get_privateuse1_backend(),
                   " is out of memory: tried to allocate ", requested, " bytes, with ",
                   stats.allocated_bytes[0].current, " of ", capacity, " in use. ", advice_when_full);
  auto [start, room] = *gap;
  gaps.erase(gap);
  if (room > size) gaps[start + size] = room - size;
  blocks[start] = requested;
  stats.allocated_bytes[0].increase(size);
  return {start, start, [](void* start) { allocator.release(static_cast<char*>(start)); }, DEVICE};
}

// The stock no-op guard says device -1, which the autograd engine cannot use. There is one stream.
struct Guard final : c10::impl::NoOpDeviceGuardImpl<TYPE> {
  static c10::Stream stream() { return c10::Stream(c10::Stream::DEFAULT, DEVICE); }
  c10::Device getDevice() const override { return DEVICE; }
  c10::Device exchangeDevice(c10::Device device) const override { return setDevice(device), DEVICE; }
  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() <= 0, "There is no ", device, ": the only such device is ", DEVICE);
  }
  c10::Stream getStream(c10::Device) const noexcept override { return stream(); }
  c10::Stream getDefaultStream(c10::Device) const override { return stream(); }
  c10::Stream getNewStream(c10::Device, int) const override { return stream(); }
  c10::Stream exchangeStream(c10::Stream) const noexcept override { return stream(); }
  void synchronizeDevice(c10::DeviceIndex) const override {
    if (wait_for_device) wait_for_device();
  }
  void synchronizeStream(const c10::Stream&) const override { synchronizeDevice(0); }
};

// Kernels draw from a counter-based stream, so the state is a key and how far it has been used.
struct Generator final : c10::GeneratorImpl {
  struct State { uint64_t format = 1, seed = c10::default_rng_seed_val, offset = 0; } state;

  Generator() : GeneratorImpl(DEVICE, c10::DispatchKeySet(KEY)) {}
  void set_current_seed(uint64_t seed) override { state = {.seed = seed}; }
  uint64_t current_seed() const override { return state.seed; }
  uint64_t seed() override { return set_current_seed(c10::detail::getNonDeterministicRandom()), state.seed; }
  void set_offset(uint64_t offset) override { state.offset = offset; }
  uint64_t get_offset() const override { return state.offset; }
  void set_state(const c10::TensorImpl& saved) override {
    at::detail::check_rng_state(saved);
    State read{.format = 0};
    if (saved.numel() == sizeof read) std::memcpy(&read, saved.data(), sizeof read);
    TORCH_CHECK(read.format == state.format, "This is not the saved state of a ", DEVICE, " generator");
    state = read;
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    auto saved = at::detail::empty_cpu({sizeof state}, at::kByte);
    std::memcpy(saved.mutable_data_ptr(), &state, sizeof state);
    return saved.getIntrusivePtr();
  }
  Generator* clone_impl() const override {
    auto* copy = new Generator;
    copy->state = state;
    return copy;
  }
};

struct Hooks final : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  at::Device getDeviceFromPtr(void*) const override { return DEVICE; }
  at::Allocator* getPinnedMemoryAllocator() const override { return c10::GetDefaultCPUAllocator(); }
  at::Generator getNewGenerator(c10::DeviceIndex) const override { return at::make_generator<Generator>(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t size) const override {
    TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");
    auto moved = allocator.allocate(size);
    allocator.copy_data(moved.get(), storage.data(), std::min(size, storage.nbytes()));
    storage.set_data_ptr_noswap(std::move(moved));
    storage.set_nbytes(size);
  }
};

at::Tensor empty(c10::IntArrayRef size, std::optional<at::ScalarType> dtype, std::optional<at::Layout>,
                 std::optional<at::Device> device, std::optional<bool>, std::optional<at::MemoryFormat> format) {
  Guard().setDevice(device.value_or(DEVICE));
  return at::detail::empty_generic(size, &allocator, c10::DispatchKeySet(KEY), c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(c10::IntArrayRef size, c10::IntArrayRef stride, std::optional<at::ScalarType> dtype,
                         std::optional<at::Layout>, std::optional<at::Device> device, std::optional<bool>) {
  Guard().setDevice(device.value_or(DEVICE));
  return at::detail::empty_strided_generic(size, stride, &allocator, c10::DispatchKeySet(KEY),
                                           c10::dtype_or_default(dtype));
}

template <c10::DispatchKey lender>
void call_kernel_of(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(lender, *stack);
}

torch::Library& library() {
  static auto* made = new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  return *made;
}

} // namespace

// Returns where the range starts, or null.
extern "C" void* shim_register(size_t capacity, const char* advice) {
  void* base = mmap(nullptr, capacity, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (base == MAP_FAILED) return nullptr;
  allocator.base = static_cast<char*>(base);
  allocator.gaps[allocator.base] = allocator.capacity = allocator.largest = capacity;
  advice_when_full = advice;
  c10::SetAllocator(TYPE, &allocator);
  c10::impl::DeviceGuardImplRegistrar(TYPE, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  library().impl("empty.memory_format", torch::dispatch(KEY, TORCH_FN(empty)));
  library().impl("empty_strided", torch::dispatch(KEY, TORCH_FN(empty_strided)));
  return base;
}

// For a device whose memory is a buffer for each block. Its limits may be far below the size of the range.
extern "C" void shim_use_buffers(size_t capacity, size_t largest, const char* advice, void (*wait)(),
                                 void (*release)()) {
  std::lock_guard lock(allocator.mutex);
  allocator.capacity = capacity, allocator.largest = largest, advice_when_full = advice;
  wait_for_device = wait, release_buffers = release;
}

// Returns the size of the block that holds an offset, or 0, and gives the offset at which it starts.
extern "C" size_t shim_find_block(size_t offset, size_t* start) {
  std::lock_guard lock(allocator.mutex);
  auto after = allocator.blocks.upper_bound(allocator.base + offset);
  if (after == allocator.blocks.begin()) return 0;
  auto [address, size] = *std::prev(after);
  *start = address - allocator.base;
  return offset - *start <= size ? size : 0;
}

// Returns the offset of a block that was freed since it was last returned, or -1.
extern "C" ptrdiff_t shim_take_freed() {
  std::lock_guard lock(allocator.mutex);
  return allocator.freed.empty() ? -1 : allocator.freed.extract(allocator.freed.begin()).value() - allocator.base;
}

// Serves an operator with the CPU's kernel. Only for those that never touch an element themselves.
extern "C" void shim_borrow(const char* name, bool sparse) {
  using c10::DispatchKey, torch::CppFunction;
  if (sparse) {
    library().impl(name, torch::dispatch(DispatchKey::SparsePrivateUse1,
                                         CppFunction::makeFromBoxedFunction<call_kernel_of<DispatchKey::SparseCPU>>()));
  } else {
    library().impl(name, torch::dispatch(KEY, CppFunction::makeFromBoxedFunction<call_kernel_of<DispatchKey::CPU>>()));
  }
}
