#include <torch/csrc/jit/ir/ir.h>
#include <torch/extension.h>

#include <algorithm>

namespace {

// Each pixel becomes the mean of those within `radius` of it that lie inside the picture.
at::Tensor blur(const at::Tensor& picture, int64_t radius) {
  TORCH_CHECK(picture.dim() == 2, "a picture has two dimensions, not ", picture.dim());
  TORCH_CHECK(radius >= 0, "the radius cannot be negative");
  const int64_t height = picture.size(0), width = picture.size(1);
  radius = std::min(radius, std::max(height, width));
  // sums[y][x] is the total of the pixels above and to the left of (y, x).
  const auto totals = at::constant_pad_nd(picture.to(at::kDouble).cumsum(0).cumsum(1), {1, 0, 1, 0});
  const auto sums = totals.accessor<double, 2>();
  auto result = at::empty({height, width}, picture.options());
  AT_DISPATCH_FLOATING_TYPES(picture.scalar_type(), "blur", [&] {
    auto pixels = result.accessor<scalar_t, 2>();
    at::parallel_for(0, height, 16, [&](int64_t first, int64_t last) {
      for (int64_t y = first; y < last; y++) {
        const auto top = std::max<int64_t>(y - radius, 0), bottom = std::min(y + radius + 1, height);
        for (int64_t x = 0; x < width; x++) {
          const auto left = std::max<int64_t>(x - radius, 0), right = std::min(x + radius + 1, width);
          const double sum = sums[bottom][right] - sums[top][right] - sums[bottom][left] + sums[top][left];
          pixels[y][x] = sum / ((bottom - top) * (right - left));
        }
      }
    });
  });
  return result;
}

// PyTorch registered Graph with its own pybind11, so this can be called only if the two ABIs agree.
int64_t blur_node_count(const torch::jit::Graph& graph) {
  const auto kind = c10::Symbol::fromQualString("box_filter::blur");
  int64_t count = 0;
  for (const auto* node : graph.nodes()) {
    count += node->kind() == kind;
  }
  return count;
}

} // namespace

TORCH_LIBRARY(box_filter, library) {
  library.def("blur(Tensor picture, int radius) -> Tensor", torch::dispatch(c10::DispatchKey::CPU, blur));
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, module) {
  module.def("blur", blur, pybind11::arg("picture"), pybind11::arg("radius"));
  module.def("blur_node_count", blur_node_count, "How often a TorchScript graph blurs");
}
