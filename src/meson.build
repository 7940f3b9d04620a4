sources = []
# For files that are compiled in as text.
c_string_escapes = [['\\', '\\\\'], ['"', '\\"'], ['?', '\\?'], ['\r', ''], ['\n', '\\n']]
subdir('base')
subdir('ir')
subdir('formats')
subdir('codegen')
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

# Not Requires.private: that would make a static link ask for GLPK, ARPACK and the rest of what igraph
# can use. Our few calls reach none of them, and Debian's libigraph-dev does not install them.
private_flags = []
foreach package, flag : {'igraph': '-ligraph', 'libxxhash': '-lxxhash', 'jansson': '-ljansson'}
  folder = dependency(package).get_variable(pkgconfig: 'libdir', default_value: '')
  private_flags += folder == '' ? [flag] : ['-L' + folder, flag]
endforeach
import('pkgconfig').generate(
  name: 'fuseplan',
  description: 'A graph-fusion planner',
  libraries: ['-L${libdir}', '-lfuseplan'],
  libraries_private: private_flags + ['-pthread', '-lm'],
)

subdir('cli')
