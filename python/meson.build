# The wheel holds the package, the library that it loads and the tool that is its command. All are
# tagged python-runtime, and pyproject.toml installs nothing else.
package = import('python').find_installation(pure: false).get_install_dir() / 'fuseplan'
placed = {'install_dir': package, 'install_tag': 'python-runtime'}

install_subdir('fuseplan',
  strip_directory: true,
  exclude_directories: ['__pycache__', '_calibrate/__pycache__', '_torch/__pycache__', '_verify/__pycache__'],
  kwargs: placed,
)

# A wheel cannot hold the symbolic links of a versioned library, so its objects are linked again.
shared_library('fuseplan',
  link_whole: libfuseplan.get_static_lib(),
  dependencies: dependencies,
  name_suffix: 'so',
  install: true,
  kwargs: placed,
)
executable('fuseplan', cli_sources,
  include_directories: public_includes,
  link_with: libfuseplan.get_static_lib(),
  install: true,
  kwargs: placed,
)
