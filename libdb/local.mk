noinst_LIBRARIES += libdb/libdb.a
libdb_libdb_a_SOURCES = \
	libdb/odb_columns.c \
	libdb/odb_columns.h \
	libdb/odb_file.c \
	libdb/odb_file.h \
	libdb/odb_images.c \
	libdb/odb_images.h \
	libdb/odb_jit.c \
	libdb/odb_jit.h \
	libdb/odb_live.h \
	libdb/odb_mapping.c \
	libdb/odb_mapping.h \
	libdb/odb_model.h \
	libdb/odb_samples.c \
	libdb/odb_samples.h \
	libdb/odb_session.c \
	libdb/odb_session.h \
	libdb/odb_share.c \
	libdb/odb_slice.c \
	libdb/odb_slice.h \
	libdb/odb_stats.c \
	libdb/odb_stats.h \
	libdb/odb_store.c \
	libdb/odb_store.h \
	libdb/odb_symbols.c \
	libdb/odb_symbols.h \
	libdb/odb_table.c \
	libdb/odb_table.h \
	libdb/odb_table_read.c
