"""Record what a PyTorch model runs, and make it faster. docs/pytorch.md is the manual."""

from tiletune.torch.acceleration import accelerate, restore
from tiletune.torch.recording import record
from tiletune.torch.report import LayerReport, Report
from tiletune.torch.workload import Workload

__all__ = ["LayerReport", "Report", "Workload", "accelerate", "record", "restore"]
