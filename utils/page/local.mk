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
	utils/page/web/data.js \
	utils/page/web/entries.js \
	utils/page/web/amounts.js \
	utils/page/web/shape.js \
	utils/page/web/tree.js \
	utils/page/web/functions.js \
	utils/page/web/state.js \
	utils/page/web/scene.js \
	utils/page/web/text.js \
	utils/page/web/dom.js \
	utils/page/web/colours.js \
	utils/page/web/flame_view.js \
	utils/page/web/timeline_view.js \
	utils/page/web/table_view.js \
	utils/page/web/history_view.js \
	utils/page/web/header_view.js \
	utils/page/web/main.js

dist_doc_DATA += docs/flame.svg docs/viewing.md
EXTRA_DIST += utils/page/assemble $(PAGE_PARTS) utils/page/web/tsconfig.json eslint.config.mjs
CLEANFILES += utils/page/page.html

utils/page/embedded.$(OBJEXT): utils/page/page.html
utils/page/page.html: utils/page/assemble $(PAGE_PARTS)
	$(AM_V_GEN)$(MKDIR_P) utils/page && $(SHELL) $^ > $@.new && mv $@.new $@
