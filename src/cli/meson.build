cli_sources = files(
  'arguments.c',
  'commands.c',
  'heap.c',
  'help.c',
  'kernels.c',
  'main.c',
  'output.c',
  'python.c',
  'profile.c',
)
