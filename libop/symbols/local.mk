# Only the report tools link this.
noinst_LIBRARIES += libop/libsymbols.a
libop_libsymbols_a_SOURCES = \
	libop/symbols/binary.c \
	libop/symbols/binary.h \
	libop/symbols/demangle.c \
	libop/symbols/demangle.h \
	libop/symbols/eh_frame.c \
	libop/symbols/eh_frame.h \
	libop/symbols/object.c \
	libop/symbols/object.h

SYMBOL_LIBS = libop/libsymbols.a -lbfd -liberty $(ELF_LIBS)
