
# The toolkit that built it, and its GPUs. PyTorch's package reads the names that do not start with CMAKE.
get_filename_component(CUDAToolkit_ROOT "${_torchport}/cuda" REALPATH)
set(CUDA_TOOLKIT_ROOT_DIR "${CUDAToolkit_ROOT}")
set(CUDA_TOOLKIT_TARGET_DIR "${CUDAToolkit_ROOT}")
set(CMAKE_CUDA_COMPILER "${CUDAToolkit_ROOT}/bin/nvcc")
set(CMAKE_CUDA_HOST_COMPILER "${_torchport}/cuda-host-c++")
set(CMAKE_CUDA_ARCHITECTURES "@architectures" CACHE STRING "")
set(TORCH_CUDA_ARCH_LIST "@gpus" CACHE STRING "")
set(USE_SYSTEM_NVTX ON)
list(APPEND CMAKE_FIND_ROOT_PATH "${CUDAToolkit_ROOT}")
