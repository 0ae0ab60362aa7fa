import json
import sys

from support import KERNELS, DaemonTest


class RunTest(DaemonTest):
    prelude = ""

    def setUp(self):
        super().setUp()
        self.environment["TRITON_INTERPRET"] = "1"
        del self.environment["TILETUNE_SERVER"]

    def under(self, words, program, **options):
        """Runs code as a script under `tiletune WORDS`."""
        script = self.folder / "program.py"
        script.write_text(
            f"import sys\nsys.path.insert(0, {str(KERNELS)!r})\n{self.prelude}{program}"
        )
        return self.cli(words, "--", sys.executable, script, **options)

    def summary(self):
        """The served and the missed keys of each kernel."""
        rows = [json.loads(line) for line in (self.folder / "summary").read_text().splitlines()]
        self.assertEqual([row["keys"] for row in rows], [r["served"] + r["missed"] for r in rows])
        return {row["kernel"]: (row["served"], row["missed"]) for row in rows}

    def failed_trials(self, record):
        """The reason of each failed trial of a stored record, by its knobs."""
        sizes = ",".join(f"{s['name']}={s['value']}" for s in record["problem"]["custom"]["sizes"])
        trials = self.lines(
            f"--db t.db trials custom --sizes {sizes or 'none'}",
            f"--traits={record['problem']['custom']['traits']}",
            *(
                f"--{name.replace('_', '-')}={record[name]}"
                for name in ("kernel", "kernel_version", "target")
            ),
        )
        return [(t["tiling"]["knobs"], t["detail"]) for t in trials if t["outcome"] != "OUTCOME_OK"]
