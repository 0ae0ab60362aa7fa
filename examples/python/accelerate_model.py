"""Downloads a small model by name, makes it faster, and prints the times before and after.

python -m tiletune.examples.accelerate_model [MODEL] [--db FILE] [--budget SECONDS]
"""

import argparse

import torch
import transformers

import tiletune


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--db", default="tilings.db")
    parser.add_argument("--budget", type=float, default=10)
    arguments = parser.parse_args()

    model = transformers.AutoModel.from_pretrained(arguments.model)
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.model)
    inputs = tokenizer("How fast can two cores embed a sentence?", return_tensors="pt")
    with torch.no_grad():
        before = model(**inputs)[0]
        print(
            tiletune.torch.accelerate(
                model, lambda: model(**inputs), db=arguments.db, budget=arguments.budget
            )
        )
        print(f"largest difference in the output: {(model(**inputs)[0] - before).abs().max():.1e}")


if __name__ == "__main__":
    main()
