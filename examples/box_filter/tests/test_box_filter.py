import unittest

import box_filter
import torch
from torch.nn.functional import avg_pool2d


class BlurTest(unittest.TestCase):
    def test_known_values(self):
        blurred = box_filter.blur(torch.tensor([[0.0, 3.0, 6.0], [6.0, 3.0, 12.0]]), radius=1)
        self.assertEqual(blurred.tolist(), [[3, 5, 6], [3, 5, 6]])

    def test_it_agrees_with_pooling(self):
        for dtype in (torch.float32, torch.float64):
            picture = torch.arange(70 * 45, dtype=dtype).reshape(45, 70).sin().t()
            pooled = avg_pool2d(picture[None], 7, stride=1, padding=3, count_include_pad=False)[0]
            torch.testing.assert_close(box_filter.blur(picture, 3), pooled)
            torch.testing.assert_close(torch.ops.box_filter.blur(picture, 3), pooled)

    def test_a_type_that_pytorch_registered_reaches_the_module(self):
        blur = torch.ops.box_filter.blur
        graph = torch.jit.trace(lambda picture: blur(blur(picture, 1) + 1, 2), torch.ones(4, 4)).graph
        self.assertEqual(box_filter.blur_node_count(graph), 2)

    def test_bad_input_is_an_error(self):
        with self.assertRaisesRegex(RuntimeError, "two dimensions, not 1"):
            box_filter.blur(torch.ones(3), 1)
