# All but main.c, since the man page is printed from the same tables.
cli_sources = files(
  'arguments.c',
  'commands.c',
  'heap.c',
  'help.c',
  'kernels.c',
  'output.c',
  'python.c',
  'profile.c',
)
