sources += files(
  'call.c',
  'costs.c',
  'diff.c',
  'model.c',
  'plan.c',
  'sweep.c',
  'targets.c',
)
