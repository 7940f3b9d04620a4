cli_sources = files(
  'arguments.c',
  'commands.c',
  'heap.c',
  'help.c',
  'main.c',
  'output.c',
  'python.c',
  'profile.c',
)
