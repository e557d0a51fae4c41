/* A profile to look at: a page that needs nothing but a browser, and a plain flame graph.
 *
 * To serve the page:
 *  - call page_prepare() on the query, load it with the range that was asked for, and name it with
 *    NAMES_BRIEF. Call wholeness_measure(), as request_load() does, for the share of whole stacks;
 *  - call format_html() with options that are all zeros but for is_served and notice, and send the
 * result as "text/html; charset=utf-8". It has a Content-Security-Policy of its own, and asks for
 * nothing;
 *  - answer the page's own path with "since" and "until" in the query, each as when_parse_range()
 *    takes it, or missing. The page keeps all other parameters when it goes to another range. */
#pragma once

#include "utils/format/format.h"

/** Have a query keep callers, cgroups, hosts and steps of time. It may ask for more afterwards. */
void page_prepare(struct profile_query *query);

/** All events. The page starts out grouped by the options' keys, which say who ran; it also offers
 *  the usual ones that the profile has. */
format_fn format_html;
format_pair_fn format_html_pair;

/** The first event, under the options' keys or else the application. Needs a profile with callers.
 */
format_fn format_svg;
format_pair_fn format_svg_pair;
