// Typed views of the tensors and lists that the host passes.
#pragma once
#include <cstdint>
#include <hb_assert.hpp>

// A rank, where given, is checked against the tensor's.
template <typename T, int Rank = -1>
class HBTensor {
    hb_tensor_t header;

  public:
    HBTensor(const hb_tensor_t* given) : header(*given) {
        hb_assert_msg(Rank < 0 || int(ndim()) == Rank, "expected %d dimensions, but got %u\n", Rank, ndim());
    }

    uint32_t numel() const { return header.N; }
    uint32_t ndim() const { return header.dims; }
    uint32_t* get_sizes() const { return reinterpret_cast<uint32_t*>(header.sizes); }
    uint32_t* get_strides() const { return reinterpret_cast<uint32_t*>(header.strides); }
    char* data_ptr() const { return reinterpret_cast<char*>(header.data); }

    uint32_t dim(uint32_t which) const {
        hb_assert_msg(which < ndim(), "no dimension %u in a tensor of %u\n", which, ndim());
        return get_sizes()[which];
    }

    template <typename... Indices>
    uint32_t offset(Indices... indices) const {
        uint32_t total = 0;
        const uint32_t* stride = get_strides();
        ((total += uint32_t(indices) * *stride++), ...);
        return total;
    }

    // One index counts elements in row-major order, whatever the strides.
    T& operator()(uint32_t index) const {
        hb_assert_msg(index < numel(), "index %u is out of bounds for a tensor of %u elements\n", index, numel());
        uint32_t total = 0;
        for (uint32_t d = ndim(); index; index /= get_sizes()[d]) d--, total += index % get_sizes()[d] * get_strides()[d];
        return reinterpret_cast<T*>(header.data)[total];
    }

    template <typename... Rest>
    T& operator()(uint32_t first, uint32_t second, Rest... rest) const {
        return reinterpret_cast<T*>(header.data)[offset(first, second, rest...)];
    }
};

template <typename T>
class HBVector {
    hb_vector_t header;

  public:
    HBVector(const hb_vector_t* given) : header(*given) {}
    uint32_t numel() const { return header.N; }
    T& operator[](uint32_t index) const { return reinterpret_cast<T*>(header.data)[index]; }
};
