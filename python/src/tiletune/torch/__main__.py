"""`python -m tiletune.torch shapes MODEL`."""

import argparse
import sys

from tiletune.torch.shapes import shapes_of


def _count(text: str) -> int:
    if not text.strip().isdecimal() or not 1 <= int(text) < 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to {2**31 - 1}")
    return int(text)


def _counts(text: str) -> list[int]:
    return [_count(part) for part in text.split(",")]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tiletune.torch")
    commands = parser.add_subparsers(required=True, dest="command")
    shapes = commands.add_parser("shapes", help="print a model's linear layers as the native CSV")
    shapes.add_argument("model", help="a name on the hub, a folder, or a config.json")
    shapes.add_argument("--tokens", type=_counts, default=[1, 32, 512], help="the values of M")
    shapes.add_argument("--dtype", choices=("f32", "f16", "bf16"), help="replaces the model's type")
    shapes.add_argument("--sampled", type=_count, help="the greatest M of the logits")
    given = parser.parse_args()

    notes: list[str] = []
    try:
        import transformers

        transformers.logging.set_verbosity_error()
        config = transformers.AutoConfig.from_pretrained(given.model, trust_remote_code=False)
        workload = shapes_of(config, given.tokens, given.dtype, given.sampled, notes)
    except Exception as error:  # A model's constructor may raise anything on a bad configuration.
        print(f"tiletune: {given.model}: {type(error).__name__}: {error}", file=sys.stderr)
        return 2
    for note in notes:
        print(f"tiletune: {given.model}: {note}", file=sys.stderr)
    print(workload, end="")
    return 0


if __name__ == "__main__":
    sys.exit(main())
