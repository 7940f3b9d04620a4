sources += files(
  'bindings.c',
  'body.c',
  'families/attention.c',
  'families/composite.c',
  'families/contraction.c',
  'families/elementwise.c',
  'families/family.c',
  'families/movement.c',
  'families/reduction.c',
  'families/work.c',
  'fusion.c',
  'memory.c',
  'onnx_count.c',
  'pricer.c',
  'target.c',
  'target_json.c',
  'target_load.c',
  'total.c',
  'traffic.c',
  'workload.c',
)

subdir('profile')
subdir('targets')
