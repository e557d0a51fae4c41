#include "utils/fleet/http.h"

#include <string.h>

#include "libop/base/cleanup.h"

void http_reply_free(struct http_reply *reply)
{
	op_buffer_free(&reply->body);
}

#ifdef HAVE_CURL

#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "libop/base/clock.h"
#include "libop/base/file.h"

#define LIBRARY "libcurl.so.4"
#define BEARER "Bearer "

enum { CONNECT_SECONDS = 10, LONGEST_CREDENTIALS = 16 << 10, LONGEST_QUOTE = 500 };

struct http {
	const struct http_server *server;
	CURL *handle;
	struct op_buffer credentials;
	/* Within those: the password or the token. NULL without any. */
	const char *secret;
	char problem[CURL_ERROR_SIZE];

	CURL *(*init)(void);
	void (*cleanup)(CURL *handle);
	CURLcode (*set)(CURL *handle, CURLoption option, ...);
	CURLcode (*get)(CURL *handle, CURLINFO info, ...);
	CURLcode (*perform)(CURL *handle);
	const char *(*describe)(CURLcode code);
	struct curl_slist *(*append)(struct curl_slist *list, const char *text);
	void (*free_list)(struct curl_slist *list);
};

/* It brings some thirty libraries with it, which no local report should wait for. */
static int load_library(struct http *http, struct op_error *error)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NODELETE);

	if (!library)
		return op_fail(error, -ENOENT, "libcurl is needed: %s", dlerror());

	bool is_whole = (http->init = dlsym(library, "curl_easy_init")) &&
			(http->cleanup = dlsym(library, "curl_easy_cleanup")) &&
			(http->set = dlsym(library, "curl_easy_setopt")) &&
			(http->get = dlsym(library, "curl_easy_getinfo")) &&
			(http->perform = dlsym(library, "curl_easy_perform")) &&
			(http->describe = dlsym(library, "curl_easy_strerror")) &&
			(http->append = dlsym(library, "curl_slist_append")) &&
			(http->free_list = dlsym(library, "curl_slist_free_all"));

	dlclose(library);
	return is_whole && (http->handle = http->init())
		       ? 0
		       : op_fail(error, -ENOENT, LIBRARY " cannot be used");
}

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

/* The messages leave the URL out, since it may hold a password. */
static int check_url(const char *url, struct op_error *error)
{
	if (!starts_with(url, "http://") && !starts_with(url, "https://"))
		return op_fail(error, -EINVAL, "a server's URL starts with https:// or http://");
	if (strpbrk(url, "@?#"))
		return op_fail(error, -EINVAL,
			       "a server's URL has no user, password or parameters; credentials "
			       "come from a file");
	return strchr("/:", strstr(url, "//")[2])
		       ? op_fail(error, -EINVAL, "%s names no server", url)
		       : 0;
}

static bool is_private(const char *url)
{
	return starts_with(url, "https://") || starts_with(url, "http://127.0.0.1:") ||
	       starts_with(url, "http://localhost:") || starts_with(url, "http://[::1]:");
}

static int read_credentials(struct http *http, struct op_error *error)
{
	const char *path = http->server->credentials;
	struct op_buffer *text = &http->credentials;
	int err = op_read_file(AT_FDCWD, path, LONGEST_CREDENTIALS, text);
	struct stat status;

	/* What was given in place of a path may be the password itself. */
	if (err)
		return op_fail_system(error, err, "cannot read the file of credentials");
	if (!stat(path, &status) && (status.st_mode & S_IROTH))
		return op_fail(error, -EPERM, "every user can read %s; fix it with chmod o-r",
			       path);
	while (text->size && strchr("\r\n", text->data[text->size - 1]))
		text->size--;

	const char *line = op_buffer_text(text);
	bool is_token = starts_with(line, BEARER);

	if (strcspn(line, "\r\n") != text->size || (!is_token && !strchr(line, ':')))
		return op_fail(error, -EINVAL,
			       "%s must be one line: USER:PASSWORD, or " BEARER "TOKEN", path);
	http->secret = is_token ? line + strlen(BEARER) : strchr(line, ':') + 1;
	if (is_token ? http->set(http->handle, CURLOPT_XOAUTH2_BEARER, http->secret) ||
			       http->set(http->handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER)
		     : http->set(http->handle, CURLOPT_USERPWD, line))
		return op_fail(error, -EINVAL, "libcurl does not take the credentials in %s", path);
	return 0;
}

static int configure(struct http *http, struct op_error *error)
{
	const char *authorities = http->server->authorities;
	CURL *handle = http->handle;

	if (authorities && access(authorities, R_OK))
		return op_fail_system(error, op_errno(), "cannot read %s", authorities);
	if (http->set(handle, CURLOPT_ERRORBUFFER, http->problem) ||
	    http->set(handle, CURLOPT_PROXY, "") || http->set(handle, CURLOPT_FOLLOWLOCATION, 0L) ||
	    http->set(handle, CURLOPT_SSL_VERIFYPEER, 1L) ||
	    http->set(handle, CURLOPT_SSL_VERIFYHOST, 2L) ||
	    http->set(handle, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) ||
	    /* On a connection that was kept, libcurl may send a request twice. */
	    http->set(handle, CURLOPT_FORBID_REUSE, 1L) ||
	    http->set(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS) ||
	    http->set(handle, CURLOPT_ACCEPT_ENCODING, "gzip") ||
	    http->set(handle, CURLOPT_USERAGENT, PACKAGE "/" PACKAGE_VERSION) ||
	    (authorities && (http->set(handle, CURLOPT_CAINFO, authorities) ||
			     http->set(handle, CURLOPT_CAPATH, NULL))))
		return op_fail(error, -ENOTSUP, LIBRARY " lacks TLS or gzip");
	return 0;
}

OP_DEFINE_CLEANUP(struct http, http_close)

int http_open(const struct http_server *server, struct op_warner warner, struct http **ret,
	      struct op_error *error)
{
	OP_AUTO(http_closep) struct http *http = calloc(1, sizeof(*http));

	if (!http)
		return op_fail_memory(error);
	http->server = server;

	int err = check_url(server->url, error);

	if (!err)
		err = load_library(http, error);
	if (!err)
		err = configure(http, error);
	if (!err && server->credentials)
		err = read_credentials(http, error);
	if (err)
		return err;
	if (http->secret && !is_private(server->url))
		op_warn(&warner, "the credentials for %s cross the network unencrypted; use https",
			server->url);
	*ret = OP_TAKE(http);
	return 0;
}

void http_close(struct http *http)
{
	if (!http)
		return;
	if (http->handle)
		http->cleanup(http->handle);
	op_buffer_free(&http->credentials);
	free(http);
}

struct transfer {
	struct http *http;
	struct op_buffer *body;
	size_t longest;
	struct op_buffer url;
	struct curl_slist *headers;
};

static void transfer_free(struct transfer *transfer)
{
	op_buffer_free(&transfer->url);
	transfer->http->free_list(transfer->headers);
}

static size_t take_body(const char *data, size_t one, size_t size, void *context)
{
	struct transfer *transfer = context;

	if (size * one > transfer->longest - transfer->body->size)
		return 0;
	op_buffer_add(transfer->body, data, size * one);
	return transfer->body->failed ? 0 : size;
}

static bool add_header(struct transfer *transfer, const char *header)
{
	struct curl_slist *longer = transfer->http->append(transfer->headers, header);

	if (longer)
		transfer->headers = longer;
	return longer;
}

static bool prepare(struct transfer *transfer, const struct http_request *request)
{
	struct http *http = transfer->http;
	const char *base = http->server->url;
	CURL *handle = http->handle;

	op_buffer_printf(&transfer->url, "%s%s%s", base, base[strlen(base) - 1] == '/' ? "" : "/",
			 request->path);
	for (const char *const *header = request->headers; *header; header++)
		if (!add_header(transfer, *header))
			return false;
	return add_header(transfer, "Expect:") &&
	       !http->set(handle, CURLOPT_URL, op_buffer_text(&transfer->url)) &&
	       !http->set(handle, CURLOPT_HTTPHEADER, transfer->headers) &&
	       !http->set(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->size) &&
	       !http->set(handle, CURLOPT_POSTFIELDS, request->body) &&
	       !http->set(handle, CURLOPT_TIMEOUT_MS, (long)(request->timeout / OP_MILLISECOND)) &&
	       !http->set(handle, CURLOPT_WRITEFUNCTION, take_body) &&
	       !http->set(handle, CURLOPT_WRITEDATA, transfer);
}

int http_post(struct http *http, const struct http_request *request, struct http_reply *reply,
	      struct op_error *error)
{
	OP_AUTO(transfer_free)
	struct transfer transfer = { http, &reply->body, .longest = request->longest_reply };
	curl_off_t sent = 0;

	if (!prepare(&transfer, request))
		return op_fail_memory(error);
	http->problem[0] = '\0';

	CURLcode code = http->perform(http->handle);

	http->get(http->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	http->get(http->handle, CURLINFO_SIZE_UPLOAD_T, &sent);
	reply->was_sent = (size_t)sent >= request->size;
	if (reply->body.failed)
		return op_fail_memory(error);
	if (code == CURLE_WRITE_ERROR)
		return op_fail(error, -EFBIG, "%s: the reply has more than %zu bytes",
			       http->server->url, request->longest_reply);
	return code ? op_fail(error, -EIO, "%s: %s", http->server->url,
			      http->problem[0] ? http->problem : http->describe(code))
		    : 0;
}

void http_explain(const struct http *http, const struct http_reply *reply, const char *text,
		  struct op_error *error)
{
	int length = (int)strcspn(text, "\r\n");

	/* A server may quote what it was sent. */
	if (reply->status == 401 || reply->status == 403 ||
	    (http->secret && *http->secret &&
	     (strstr(text, http->secret) || strcasestr(text, "Basic "))))
		length = 0;
	op_error_set(error, 0, "%s: HTTP status %ld%s%s%.*s", http->server->url, reply->status,
		     reply->status / 100 == 3 ? ", and redirects are not followed"
		     : reply->status != 401 && reply->status != 403 ? ""
		     : http->secret ? ": the credentials were refused"
				    : ": it needs credentials",
		     length ? ": " : "", length < LONGEST_QUOTE ? length : LONGEST_QUOTE, text);
}

#else

#define MISSING "this build of Opsight is without libcurl, which fleets need"

int http_open(const struct http_server *server, struct op_warner warner, struct http **ret,
	      struct op_error *error)
{
	(void)server, (void)warner, (void)ret;
	return op_fail(error, -ENOTSUP, MISSING);
}

void http_close(struct http *http)
{
	(void)http;
}

int http_post(struct http *http, const struct http_request *request, struct http_reply *reply,
	      struct op_error *error)
{
	(void)http, (void)request, (void)reply;
	return op_fail(error, -ENOTSUP, MISSING);
}

void http_explain(const struct http *http, const struct http_reply *reply, const char *text,
		  struct op_error *error)
{
	(void)http, (void)reply, (void)text;
	op_error_set(error, 0, MISSING);
}

#endif
