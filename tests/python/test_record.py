import torch
import transformers
from torch_support import TorchTest, gpt2, llama, tokens

import tiletune
from tiletune.torch import record


class RecordTest(TorchTest):
    def test_every_device_and_mode_gives_the_same_workload(self):
        def recorded(device, mode):
            model, ids = llama(attn_implementation="eager").to(device), tokens(5).to(device)
            with mode():
                return dict(record(lambda: model(ids)))

        workload = recorded("cpu", torch.no_grad)
        self.assertEqual(workload[tiletune.Matmul(5, 70, 48, trans_b=True)], 4)
        self.assertEqual(workload[tiletune.Matmul(5, 101, 48, trans_b=True)], 1)
        self.assertEqual(workload[tiletune.Softmax((1, 4, 5, 5))], 2)
        self.assertEqual(sum(n for p, n in workload.items() if getattr(p, "batch", 1) == 4), 4)
        self.assertEqual(recorded("cpu", torch.inference_mode), workload)
        # The plain model of transformers 4 fails on the meta device, in its autocast.
        device = "cpu" if transformers.__version__.startswith("4.") else "meta"
        self.assertEqual(recorded(device, torch.enable_grad), workload)

    def test_a_saved_workload_is_read_by_the_command_line(self):
        model = gpt2()
        record(lambda: model(tokens(3))).save(self.folder / "shapes.csv")
        rows = self.cli("shapes shapes.csv").stdout.splitlines()
        self.assertIn("matmul,3,144,48,1,f32,f32,0,0,1,none,,,2,transformer.h.*.attn.c_attn", rows)
        self.assertEqual(len(rows), 6)

    def test_layouts_are_told_and_what_is_no_problem_is_counted(self):
        a = torch.ones(6, 10)
        with self.assertWarnsRegex(UserWarning, "1 calls of aten::mm in torch.float64"):
            workload = record(lambda: (a[:, :4].T @ a[:, :3], a.double() @ a.double().T))
        self.assertEqual(
            dict(workload), {tiletune.Matmul(4, 3, 6, trans_a=True, lda=10, ldb=10): 1}
        )
