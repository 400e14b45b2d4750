# config/find_sources.py lists the sources, and includes each build.am.
ACLOCAL_AMFLAGS = -I config/aux -I config/m4
AM_CPPFLAGS = -D_GNU_SOURCE -I$(srcdir) -I. -Iinclude $(PMIX_CFLAGS) $(HWLOC_CFLAGS) $(LIBEVENT_CFLAGS)
AM_CFLAGS = $(OPAL_CFLAGS) $(if $(filter %.lo,$@),$(OPAL_FRAME_CHECKS))

# Debuggers need the types of MPIR's symbols, whatever CFLAGS says about debugging information.
%/mpir.$(OBJEXT): override CFLAGS += -g2

# Each file finds the others from its own place, so that a prefix may be moved. Libtool would put $(libdir) ahead of
# that, and a copy would then load the original's libraries, unless it takes that directory for one of the system's.
export LT_SYS_LIBRARY_PATH := $(libdir):$(libdir)/$(PACKAGE)/abi:@LT_SYS_LIBRARY_PATH@
library_flags = -Wl,-rpath,'$$ORIGIN' $(OPAL_STAY_LOADED)
internal_library_flags = -version-number 0:2:0 $(library_flags) $(OPAL_BIND_LOCALLY)
plugin_flags = -module -avoid-version -shared -Wl,-rpath,'$$ORIGIN/..' $(OPAL_BIND_LOCALLY)
program_flags = $(OPAL_EXPORT_SYMBOLS) -Wl,-rpath,'$$ORIGIN'/"$(call relative_path,$(libdir),$(bindir))":'$(libdir)'

opal_libraries = libopaline-pal.la $(LIBEVENT_LIBS)
orte_libraries = libopaline-rte.la $(opal_libraries) $(PMIX_LIBS) $(HWLOC_LIBS)
ompi_libraries = libopaline-mpi.la $(orte_libraries)

lib_LTLIBRARIES = libopaline-pal.la libopaline-rte.la libopaline-mpi.la
libopaline_pal_la_LDFLAGS = $(internal_library_flags)
libopaline_pal_la_LIBADD = $(LIBEVENT_LIBS)
libopaline_rte_la_LDFLAGS = $(internal_library_flags)
libopaline_rte_la_LIBADD = $(opal_libraries) $(PMIX_LIBS) $(HWLOC_LIBS)
libopaline_mpi_la_LDFLAGS = $(internal_library_flags)
libopaline_mpi_la_LIBADD = $(orte_libraries)

pkglib_LTLIBRARIES =
bin_PROGRAMS =
nodist_include_HEADERS = include/mpi.h
dist_sysconf_DATA = opal/openmpi-mca-params.conf
supportdir = $(pkglibdir)
dist_support_DATA = orte/diagnostics/report.html opal/mca/memchecker/valgrind/opaline.supp
# Symbolic links to install, as DIRECTORY/NAME:TARGET.
links = $(bindir)/mpiexec:mpirun $(bindir)/mpiexec.hydra:mpirun

# What the generator writes. It leaves an unchanged file alone, so a stamp says when it last ran.
BUILT_SOURCES = opal/opal_config.h $(generated)
nodist_libopaline_mpi_la_SOURCES = ompi/runtime/generated_calls.c
generated = include/mpi.h ompi/object/api.h $(nodist_libopaline_mpi_la_SOURCES) $(c_bindings)
CLEANFILES = $(generated) generated.stamp
EXTRA_DIST = CHANGELOG.md CONTRIBUTING.md LICENSE README.md SECURITY.md autogen.sh \
    config/check_folders.py config/find_sources.py config/folders.txt \
    $(generator_inputs) contrib docs examples test

# For components that are built elsewhere.
nobase_pkginclude_HEADERS = $(component_headers)
nobase_nodist_pkginclude_HEADERS = opal/opal_config.h ompi/object/api.h

# $(call relative_path,TO,FROM), for a recipe.
relative_path = $$($(PYTHON) -c 'import os, sys; print(os.path.relpath(*sys.argv[1:]))' '$(1)' '$(2)')

include config/found/sources.am

generated.stamp: $(generator_inputs)
	$(AM_V_GEN)$(PYTHON) -B $(srcdir)/config/generator/generate.py $(srcdir)/config/api . $(VERSION) && touch $@
$(generated): generated.stamp
	@test -f $@ || { rm -f generated.stamp && $(MAKE) $(AM_MAKEFLAGS) generated.stamp; }

# Libtool links a plug-in again as it installs it, against the installed libraries.
install_plugins = install-pkglibLTLIBRARIES
$(install_plugins): install-libLTLIBRARIES

# The manual asks the installed commands for their options and parameters, so it comes after them.
manual = $(PYTHON) -B $(srcdir)/config/generator/install_manual.py $(1) $(srcdir) \
    '$(DESTDIR)$(bindir)' '$(DESTDIR)$(mandir)' '$(DESTDIR)$(docdir)' $(VERSION)

install-exec-hook:
	$(MKDIR_P) $(foreach directory,$(sort $(dir $(links))),'$(DESTDIR)$(directory)')
	for link in $(links); do ln -sf "$${link##*:}" "$(DESTDIR)$${link%:*}" || exit 1; done
	$(call manual,install)

uninstall-hook:
	for link in $(links); do rm -f "$(DESTDIR)$${link%:*}"; done
	$(call manual,uninstall)

installcheck-local:
	$(srcdir)/test/run --prefix '$(prefix)' $(INSTALLCHECK_TESTS)

AM_DISTCHECK_CONFIGURE_FLAGS = INSTALLCHECK_TESTS='install commands/wrappers'

dist-hook:
	chmod -R u+w '$(distdir)' && find '$(distdir)' \( -name __pycache__ -o -name '*~' \) -prune -exec rm -rf {} +
