# All but main.c, since the man page is printed from the same tables.
cli_parts = files(
  'arguments.c',
  'commands.c',
  'heap.c',
  'help.c',
  'kernels.c',
  'output.c',
  'printable.c',
  'profile.c',
  'python.c',
)
cli_sources = cli_parts + files('main.c')
