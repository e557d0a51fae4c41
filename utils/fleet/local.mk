AM_CPPFLAGS += $(CURL_CFLAGS)
utils_libreport_a_SOURCES += \
	utils/fleet/engine.c \
	utils/fleet/engine.h \
	utils/fleet/http.c \
	utils/fleet/http.h \
	utils/fleet/inquiry.h \
	utils/fleet/load.c \
	utils/fleet/load.h \
	utils/fleet/recordings.c \
	utils/fleet/rows.c \
	utils/fleet/rows.h \
	utils/fleet/sums.c \
	utils/fleet/tables.c \
	utils/fleet/tables.h \
	utils/fleet/where.c

dist_pkgdata_DATA = utils/fleet/opsight.sql
dist_doc_DATA += docs/fleet.md
