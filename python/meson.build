# The wheel holds the package, the library that it loads and the tool that is its command. All are
# tagged python-runtime, and pyproject.toml installs nothing else.
package = import('python').find_installation(pure: false).get_install_dir() / 'fuseplan'
placed = {'install_dir': package, 'install_tag': 'python-runtime'}

install_subdir('fuseplan',
  strip_directory: true,
  exclude_directories: [
    '__pycache__', '_calibrate/__pycache__', '_torch/__pycache__', '_tune/__pycache__', '_verify/__pycache__',
  ],
  kwargs: placed,
)

linked = {'dependencies': dependencies}
if get_option('standalone')
  assert(archive_links, 'a standalone package needs libigraph.a, which must link without other libraries')
  linked = {
    'sources': files('..' / no_glpk, 'streams.c'),
    'gnu_symbol_visibility': 'hidden',
    'dependencies': [
      igraph.partial_dependency(compile_args: true, includes: true),
      igraph_archive,
      dependency('libxxhash', static: true),
      dependency('jansson', static: true),
      dependency('threads'),
      dependency('dl'),
      cc.find_library('m', required: false),
    ],
    'link_args': layout_arguments + [
      '-Wl,--exclude-libs,ALL', # The process may hold another igraph or jansson.
      '-Wl,--wrap=stdin,--wrap=stdout,--wrap=stderr',
      '-Wl,--gc-sections',
      '-s',
    ],
  }
endif

# A wheel cannot hold the symbolic links of a versioned library, so its objects are linked again.
objects = libfuseplan.get_shared_lib().extract_all_objects(recursive: false)
shared_library('fuseplan', objects: objects, name_suffix: 'so', install: true, kwargs: placed + linked)
executable('fuseplan', cli_sources,
  include_directories: public_includes,
  objects: objects,
  install: true,
  kwargs: placed + linked,
)
