install_headers('fuseplan.h')
