// Loops that share out their turns among the tiles of a group.
#pragma once
#include <hb_tensor.hpp>
#include <utility>

namespace hb_detail {

template <typename Body>
void share_out(size_t tiles, size_t count, Body body) {
    auto start = [=](size_t tile) { return count / tiles * tile + count % tiles * tile / tiles; };
    size_t tile = __bsg_id % tiles;
    body(start(tile), start(tile + 1));
}

template <typename Body, size_t... Dims>
void call_at(Body& body, size_t turn, const size_t* sizes, std::index_sequence<Dims...>) {
    size_t place[sizeof...(Dims)];
    for (size_t d = sizeof...(Dims); d--; turn /= sizes[d]) place[d] = turn % sizes[d];
    body(place[Dims]...);
}

template <typename>
constexpr bool is_tensor = false;
template <typename T, int Rank>
constexpr bool is_tensor<HBTensor<T, Rank>> = true;

} // namespace hb_detail

// body(start, end), once, for this tile's share of `count` turns.
template <typename Body>
void hb_tiled_range(size_t count, Body body) {
    hb_detail::share_out(bsg_tiles_X * bsg_tiles_Y, count, body);
}

// body(i) for i up to `count`.
template <typename Body>
void hb_tiled_for(size_t count, Body body) {
    hb_tiled_range(count, [&](size_t start, size_t end) {
        for (size_t i = start; i < end; i++) body(i);
    });
}

// body(i, j, ...) over a box of these sizes, shared among `tiles` tiles.
template <typename Body, typename... Rest>
void hb_tiled_for(size_t tiles, Body body, size_t first, Rest... rest) {
    const size_t sizes[] = {first, size_t(rest)...};
    hb_detail::share_out(tiles, (first * ... * size_t(rest)), [&](size_t start, size_t end) {
        for (size_t i = start; i < end; i++)
            hb_detail::call_at(body, i, sizes, std::make_index_sequence<1 + sizeof...(Rest)>());
    });
}

// result(i) = function(inputs(i)...) for every element. The function comes first or last.
template <typename First, typename Second, typename... Rest>
void hb_tiled_foreach(First first, Second second, Rest... rest) {
    if constexpr (hb_detail::is_tensor<First>) {
        hb_tiled_foreach(second, rest..., first); // turning the list brings the function to the front
    } else {
        hb_tiled_for(second.numel(), [&](size_t i) { second(i) = first(rest(i)...); });
    }
}
