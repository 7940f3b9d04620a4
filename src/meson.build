sources = []
subdir('base')
subdir('ir')
subdir('formats')
subdir('cost')
subdir('fusion')
subdir('passes')
subdir('report')
subdir('api')

libfuseplan = both_libraries('fuseplan', sources,
  include_directories: private_includes,
  dependencies: dependencies,
  gnu_symbol_visibility: 'hidden',
  version: meson.project_version(),
  install: true,
)
import('pkgconfig').generate(libfuseplan, description: 'A graph-fusion planner')

subdir('cli')
