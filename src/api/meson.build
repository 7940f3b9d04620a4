sources += files(
  'call.c',
  'costs.c',
  'diff.c',
  'fuse.c',
  'model.c',
  'plan.c',
  'sweep.c',
  'targets.c',
)
