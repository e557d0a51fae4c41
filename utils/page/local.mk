utils_libreport_a_SOURCES += \
	utils/page/embedded.S \
	utils/page/flame.c \
	utils/page/flame.h \
	utils/page/html.c \
	utils/page/page.h \
	utils/page/svg.c

# In the order that assemble wants. Each module comes after those that it imports.
PAGE_PARTS = \
	utils/page/web/body.html \
	utils/page/web/style.css \
	utils/page/web/main.js

EXTRA_DIST += utils/page/assemble $(PAGE_PARTS)
CLEANFILES += utils/page/page.html

utils/page/embedded.$(OBJEXT): utils/page/page.html
utils/page/page.html: utils/page/assemble $(PAGE_PARTS)
	$(AM_V_GEN)$(MKDIR_P) utils/page && $(SHELL) $^ > $@.new && mv $@.new $@
