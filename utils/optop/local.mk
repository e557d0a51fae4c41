bin_PROGRAMS += bin/optop
dist_man_MANS += docs/man/optop.1
bin_optop_SOURCES = \
	utils/optop/interact.h \
	utils/optop/lexicon.c \
	utils/optop/lexicon.h \
	utils/optop/main.c \
	utils/optop/reel.c \
	utils/optop/reel.h \
	utils/optop/rows.c \
	utils/optop/rows.h \
	utils/optop/top.c \
	utils/optop/top.h \
	utils/request.c \
	utils/request.h
if HAVE_NCURSES
bin_optop_SOURCES += \
	utils/optop/interact.c \
	utils/optop/pen.c \
	utils/optop/pen.h \
	utils/optop/screen.c \
	utils/optop/screen.h
else
bin_optop_SOURCES += utils/optop/absent.c
endif
bin_optop_CPPFLAGS = $(AM_CPPFLAGS) $(NCURSES_CFLAGS)
bin_optop_LDADD = utils/libreport.a $(SYMBOL_LIBS) $(STORE_LIBS) $(BASE_LIBS) $(NCURSES_LIBS)
