"""The parts of a worker and of a plain call that need no daemon."""

import unittest
from types import SimpleNamespace

import numpy as np

import tiletune
from tiletune.devices.cuda import Cuda
from tiletune.devices.host import Device, DeviceBroken
from tiletune.kernels.calls import matmuls_of, softmax_of
from tiletune.worker.arrays import Arrays
from tiletune.worker.bench import Bench
from tiletune.worker.operator_cases import MatmulCase


class QueueDouble:
    """A device as `torch.cuda` shows it: work is queued, and an event marks when it is reached."""

    def __init__(self):
        self.host_us = self.device_us = 0
        self.error = None

    def enqueue(self, host_us, device_us):
        self.host_us += host_us
        self.device_us = max(self.device_us, self.host_us) + device_us

    def Event(self, enable_timing):
        event = SimpleNamespace()

        def record():
            self.enqueue(2, 0)
            event.at = self.device_us

        event.record = record
        event.query = lambda: event.at <= self.host_us
        event.elapsed_time = lambda end: (end.at - event.at) / 1000
        return event

    def synchronize(self):
        self.host_us = max(self.host_us, self.device_us)
        if self.error:
            raise RuntimeError(self.error)

    def set_device(self, index):
        pass

    def get_device_properties(self, index):
        return SimpleNamespace(L2_cache_size=2**20)


class AcceleratorTest(unittest.TestCase):
    def setUp(self):
        self.queue = queue = QueueDouble()

        class Queued(Cuda):
            interface = staticmethod(lambda: queue)

            def make_flush(self, size):
                return lambda: queue.enqueue(5, 80)

        self.device = Queued()

    def test_a_short_kernel_is_timed_without_the_time_that_python_takes_to_queue_it(self):
        for count in (1, 60, 2000):
            time_us = self.device.time(lambda: self.queue.enqueue(90, 5), count, lambda: None)
            self.assertAlmostEqual(time_us, 5)

    def test_a_kernel_that_waits_for_the_device_pays_for_that(self):
        def launch():
            self.queue.synchronize()
            self.queue.enqueue(30, 5)

        self.assertAlmostEqual(self.device.time(launch, 1, lambda: None), 35)

    def test_a_sticky_error_breaks_the_device(self):
        self.queue.error = "CUDA error: an illegal memory access was encountered\nadvice"
        with self.assertRaisesRegex(DeviceBroken, "illegal memory access was encountered$"):
            self.device.time(lambda: None, 1, lambda: None)


class BenchTest(unittest.TestCase):
    def weights_seen(self, cold):
        seen = set()

        @tiletune.tunable("matmul", knobs={"x": [1]})
        def kernel(a, b, out, *, x):
            seen.add(b.ctypes.data)
            np.matmul(a, b, out=out)

        host = Device()
        host.cache_bytes = 4096
        case = MatmulCase(kernel, tiletune.Matmul(4, 16, 16), Arrays())
        Bench(case, {"x": 1}, host, cold).time({"x": 1}, 100)
        return len(seen)

    def test_cold_weights_rotate_through_three_times_the_cache(self):
        self.assertEqual(self.weights_seen(cold=True), 12)
        self.assertEqual(self.weights_seen(cold=False), 1)


class CallTest(unittest.TestCase):
    def test_a_calls_arrays_make_the_problem_that_lies_in_memory_as_they_do(self):
        def problems(a, b, parameters=("trans_b",), **options):
            fits = matmuls_of(a, b, np.empty((2, 5), "f4"), options, parameters)
            return [(p.k, p.trans_a, p.trans_b, p.ldb, flags["trans_b"]) for p, flags in fits]

        a, stored = np.empty((2, 3), "f4"), np.empty((5, 3), "f4")
        self.assertEqual(problems(a, stored), [(3, False, True, None, True)])
        self.assertEqual(problems(a, stored.T), [(3, False, True, None, False)])
        self.assertEqual(problems(a, stored.T, ()), [(3, False, False, None, False)])
        self.assertEqual(problems(a, np.empty((3, 8), "f4")[:, :5]), [(3, False, False, 8, False)])
        a, square = np.empty((2, 5), "f4"), np.empty((5, 5), "f4")
        self.assertEqual(len(problems(a, square)), 2)
        self.assertEqual(problems(a, square, trans_b=True), [(5, False, True, None, True)])
        x = np.empty((2, 3, 4, 5), "f2")
        self.assertEqual(softmax_of(x, x, -1).shape, (24, 5))
        self.assertEqual(softmax_of(x, x, 1).shape, (2, 3, 20))

    def test_a_transposition_that_the_shapes_leave_open_is_never_guessed(self):
        def bare(a, b, out, *, trans_a=False, trans_b, x):
            return trans_b

        def with_default(a, b, out, *, trans_b=True, x):
            return trans_b

        declare = tiletune.tunable("matmul", knobs={"x": [1]})
        a, square, out = (np.empty(shape, "f4") for shape in ((2, 3), (3, 3), (2, 3)))
        with self.assertRaisesRegex(TypeError, "needs trans_b="):
            declare(bare)(a, square, out)
        self.assertFalse(declare(bare)(a, square, out, trans_b=False))
        self.assertTrue(declare(bare)(a, np.empty((5, 3), "f4"), np.empty((2, 5), "f4")))
        self.assertTrue(declare(with_default)(a, square, out))

    def test_a_call_that_makes_no_problem_runs_with_the_first_values(self):
        kernel = tiletune.tunable("matmul", knobs={"x": [7, 8]})(lambda a, b, out, *, x: x)
        doubles = np.empty((2, 2))
        with self.assertLogs("tiletune") as logs:
            self.assertEqual(kernel(doubles, doubles, out=doubles), 7)
            self.assertEqual(kernel(doubles[0], doubles, doubles[0]), 7)
        self.assertIn("no problem has the type float64", logs.output[0])
