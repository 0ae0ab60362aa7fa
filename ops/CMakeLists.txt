target_sources(tiletune_core PRIVATE
  constraints.cc describe.cc layers.cc operands.cc operator.cc problem.cc table.cc
  custom/knobs.cc custom/operator.cc
  matmul/adaptation.cc matmul/block_schedule.cc matmul/constraints.cc matmul/core_grids.cc
  matmul/operator.cc matmul/picture.cc matmul/reference.cc matmul/refit.cc matmul/shape.cc
  matmul/text.cc matmul/tiling_rules.cc
  named/operator.cc
  reference/patterns.cc
  softmax/adaptation.cc softmax/constraints.cc softmax/operator.cc softmax/picture.cc
  softmax/reference.cc softmax/shape.cc softmax/tiling_rules.cc)
