sources += files(
  'axes.c',
  'backend.c',
  'compile.c',
  'describe.c',
  'device.c',
  'emit.c',
  'launch.c',
  'layout.c',
  'nests.c',
  'outline.c',
  'program.c',
  'recipe.c',
)
