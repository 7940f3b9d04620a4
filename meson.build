project('fuseplan',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=release'],
)

# Name all that is missing at once: under pip, this message is what the user gets.
missing = add_languages('c', native: false, required: false) ? [] : ['build-essential']
if not find_program('pkg-config', 'pkgconf', required: false).found()
  missing += 'pkg-config'
endif
foreach name, package : {'igraph': 'libigraph-dev', 'libxxhash': 'libxxhash-dev', 'jansson': 'libjansson-dev'}
  if not dependency(name, required: false).found()
    missing += package
  endif
endforeach
if missing.length() > 0
  error('packages are missing; run `sudo apt-get install ' + ' '.join(missing) +
        '`, or install your system\'s equivalents')
endif

cc = meson.get_compiler('c')
add_project_arguments(
  '-D_DEFAULT_SOURCE',
  '-DFP_VERSION="@0@"'.format(meson.project_version()),
  '-DFP_DEBUG=@0@'.format(get_option('debug').to_int()),
  # An enumerator that a switch forgets, such as a new op kind, must fail the build.
  '-Werror=switch',
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla', '-Wformat=2',
    '-Wno-missing-field-initializers',
    # A fused multiply-add rounds differently, and times must not depend on the compiler.
    '-ffp-contract=off',
  ),
  language: 'c',
)

igraph = dependency('igraph', version: '>= 0.10', include_type: 'system')
other_dependencies = [
  dependency('libxxhash'),
  dependency('jansson'),
  dependency('threads'),
  dependency('dl'),
  cc.find_library('m', required: false),
]
dependencies = [igraph] + other_dependencies
public_includes = include_directories('include')
private_includes = include_directories('include', '.')

subdir('include')
sources = []
# For files that are compiled in as text.
c_string_escapes = [['\\', '\\\\'], ['"', '\\"'], ['?', '\\?'], ['\r', ''], ['\n', '\\n']]
subdir('base')
subdir('ir')
subdir('formats')
subdir('kernel')
subdir('cost')
subdir('fusion')
subdir('backends')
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

# The shared igraph loads LAPACK and a dozen other libraries, which takes longer than planning a
# model. The tool links the few routines that it needs from the archive, where that works.
igraph_folder = igraph.get_variable(pkgconfig: 'libdir', default_value: '/')
igraph_archive = cc.find_library('igraph', dirs: igraph_folder, static: true, required: false)
archive_dependencies = [igraph.partial_dependency(compile_args: true, includes: true), igraph_archive]
archive_dependencies += other_dependencies
# An archive from another folder may be of another version than the headers.
archive_matches = igraph_archive.found() and import('fs').exists(igraph_folder / 'libigraph.a')
# The library's reference to the layout is weak, so it has to be asked for.
layout_arguments = ['-Wl,-u,igraph_layout_sugiyama']
no_glpk = 'cli/no_glpk.c'
archive_links = archive_matches and cc.links(import('fs').read(no_glpk) + '''
  #include <igraph.h>
  int main(void)
  {
      return igraph_create(0, 0, 0, 0) + igraph_topological_sorting(0, 0, 0) +
             igraph_connected_components(0, 0, 0, 0, 0);
  }
''', args: layout_arguments, dependencies: archive_dependencies, name: 'igraph\'s archive')

# Declared here so that it builds as <builddir>/fuseplan. It sees the public header alone.
tool = executable('fuseplan', cli_sources, archive_links ? no_glpk : [],
  link_args: archive_links ? layout_arguments : [],
  include_directories: public_includes,
  objects: libfuseplan.get_shared_lib().extract_all_objects(recursive: false),
  dependencies: archive_links ? archive_dependencies : dependencies,
  install: true,
)

if get_option('python')
  subdir('python')
else
  install_data('cli/completion.bash', rename: 'fuseplan',
    install_dir: get_option('datadir') / 'bash-completion/completions')
  if meson.can_run_host_binaries()
    custom_target(output: 'fuseplan.1', capture: true,
      command: executable('man_page', 'cli/man_page.c',
        include_directories: public_includes,
        objects: tool.extract_objects(cli_parts),
        link_with: libfuseplan.get_shared_lib(),
        dependencies: other_dependencies,
      ),
      install: true, install_dir: get_option('mandir') / 'man1',
    )
  endif
endif
subdir('tests')
