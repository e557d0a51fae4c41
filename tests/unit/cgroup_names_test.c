/* Units, containers and pods, from paths in the shapes that systemd and the runtimes make. */
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"
#include "utils/profile/cgroup.h"
#include "utils/profile/spec.h"

#define ID "3f2a9c81d07b4e65a1c8f03b92d74e6a5b0c1d2e3f405162738495a6b7c8d9e0"
#define NODE "aa11bb22cc33dd44ee55ff6600778899aa11bb22cc33dd44ee55ff6600778899"
#define POD "7c1e5b02-9d4a-4f38-b6e1-0a2c4e6f8b9d"
#define POD_ "7c1e5b02_9d4a_4f38_b6e1_0a2c4e6f8b9d"
#define STATIC_POD "5d41402abc4b2a76b9719d911017c592"
#define USER "/user.slice/user-1000.slice/user@1000.service"
#define BURSTABLE "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod" POD_ ".slice"
#define KIND                                                                                       \
	"/system.slice/docker-" NODE                                                               \
	".scope/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-pod" POD_                    \
	".slice/cri-containerd-" ID ".scope"
#define FSCK                                                                                       \
	"/system.slice/system-systemd\\x2dfsck.slice/systemd-fsck@dev-disk-by\\x2dlabel-a.service"

static const struct {
	const char *path;
	const char *unit;
	const char *container;
	const char *pod;
} shapes[] = {
	{ "", "", "", "" },
	{ "/", "", "", "" },
	{ "/init.scope", "init.scope", "", "" },
	{ "/system.slice", "", "", "" },
	{ "/system.slice/nginx.service", "nginx.service", "", "" },
	{ "/system.slice/home.mount", "home.mount", "", "" },
	{ "/system.slice/_cpu.service", "cpu.service", "", "" },
	{ "/system.slice/systemd-udevd.service/udev", "systemd-udevd.service", "", "" },
	{ "/a.slice/a-b.slice/a-b-c.slice/db.service/x.service", "db.service", "", "" },
	{ "/system.slice/system-getty.slice/getty@tty1.service", "getty@tty1.service", "", "" },
	{ FSCK, "systemd-fsck@dev-disk-by\\x2dlabel-a.service", "", "" },
	{ "/user.slice/user-1000.slice/session-4.scope", "session-4.scope", "", "" },
	{ USER, "user@1000.service", "", "" },
	{ USER "/init.scope", "user@1000.service/init.scope", "", "" },
	{ USER "/session.slice/dbus.service", "user@1000.service/dbus.service", "", "" },
	{ "/jobs/nightly/backup.service", "backup.service", "", "" },
	{ "/.service", "", "", "" },
	/* Docker, and containerd on its own */
	{ "/docker/" ID, "", ID, "" },
	{ "/docker/" ID "/system.slice/nginx.service", "", ID, "" },
	{ "/docker/" NODE "/docker/" ID, "", ID, "" },
	{ "/system.slice/docker-" ID ".scope", "docker-" ID ".scope", ID, "" },
	{ "/system.slice/docker-" ID ".scope/init.scope", "docker-" ID ".scope", ID, "" },
	{ "/system.slice/docker.service", "docker.service", "", "" },
	{ "/system.slice/nerdctl-" ID ".scope", "nerdctl-" ID ".scope", ID, "" },
	{ "/default/" ID, "", ID, "" },
	{ "/docker/0" ID, "", "", "" },
	/* Podman */
	{ "/machine.slice/libpod-" ID ".scope/container", "libpod-" ID ".scope", ID, "" },
	{ "/machine.slice/libpod-conmon-" ID ".scope", "libpod-conmon-" ID ".scope", "", "" },
	{ "/libpod_parent/libpod-" ID, "", ID, "" },
	{ USER "/user.slice/libpod-" ID ".scope", "user@1000.service/libpod-" ID ".scope", ID, "" },
	{ "/system.slice/web.service/libpod-payload-" ID, "web.service", ID, "" },
	{ "/system.slice/" ID "-4be1.service", ID "-4be1.service", "", "" },
	/* Kubernetes */
	{ "/kubepods/burstable/pod" POD "/" ID, "", ID, POD },
	{ "/kubepods/pod" STATIC_POD "/" ID, "", ID, STATIC_POD },
	{ "/kubepods/besteffort/pod" POD "/crio-" ID, "", ID, POD },
	{ BURSTABLE "/cri-containerd-" ID ".scope", "cri-containerd-" ID ".scope", ID, POD },
	{ BURSTABLE "/crio-" ID ".scope/container", "crio-" ID ".scope", ID, POD },
	{ BURSTABLE "/crio-conmon-" ID ".scope", "crio-conmon-" ID ".scope", "", POD },
	{ "/system.slice/containerd.service/kubepods-burstable-pod" POD_
	  ".slice:cri-containerd:" ID,
	  "containerd.service", ID, POD },
	{ KIND, "docker-" NODE ".scope", ID, POD },
	{ "/system.slice/podcast.service", "podcast.service", "", "" },
	/* LXC */
	{ "/lxc.payload.web/system.slice/cron.service", "", "web", "" },
	{ "/lxc.monitor.web", "", "", "" },
};

static void assert_name(void (*add_name)(const char *, struct op_buffer *), const char *path,
			const char *expected)
{
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };

	add_name(path, &name);
	ck_assert_str_eq(op_buffer_text(&name), expected);
}

START_TEST(names_come_from_the_path_and_choose_it)
{
	const char *path = shapes[_i].path;

	assert_name(cgroup_unit, path, shapes[_i].unit);
	assert_name(cgroup_container, path, shapes[_i].container);
	assert_name(cgroup_pod, path, shapes[_i].pod);
	require(!*path || cgroup_is_within(path, path));
	require(!*shapes[_i].unit || cgroup_is_in_unit(path, shapes[_i].unit));
	require(!*shapes[_i].container || cgroup_is_in_container(path, shapes[_i].container));
	require(!*shapes[_i].pod || cgroup_is_in_pod(path, shapes[_i].pod));
}
END_TEST

static const struct {
	const char *path;
	const char *choosing[9];
	const char *not_choosing[7];
} filters[] = {
	{ "/system.slice/nginx.service/workers",
	  { "unit:nginx", "unit:ngi*", "unit:system.slice", "unit:cron,nginx", "cgroup:/",
	    "cgroup:system.slice/", "cgroup:/sys/fs/cgroup/system.slice",
	    "cgroup:/*/nginx.service" },
	  { "unit:ngin", "unit:nginx.socket", "unit:system", "cgroup:/system", "cgroup:/workers",
	    "container:*" } },
	{ "/system.slice/system-getty.slice/getty@tty1.service",
	  { "unit:getty", "unit:getty@", "unit:getty@.service", "unit:getty@tty1",
	    "unit:system-getty.slice" },
	  { "unit:getty@tty2", "unit:getty.service", "unit:tty1" } },
	{ FSCK,
	  { "unit:systemd-fsck@dev-disk-by-label-a", "unit:systemd-fsck" },
	  { "unit:systemd" } },
	{ USER "/session.slice/dbus.service",
	  { "unit:dbus", "unit:user@1000", "unit:user-1000.slice", "unit:user@1000/dbus" },
	  { "unit:user@1001/dbus", "unit:system.slice/dbus", "unit:dbus/user@1000" } },
	{ "/docker/" ID "/system.slice/nginx.service",
	  { "container:3f2a9c81d07b", "container:3F2A", "container:containerd://" ID,
	    "container:*" },
	  { "container:f2a9", "container:" ID "0", "unit:nginx", "pod:*" } },
	{ KIND, { "container:aa11", "container:3f2a", "pod:7c1e5b02" }, { "pod:3f2a" } },
	{ "/lxc.payload.web2", { "container:web2" }, { "container:web" } },
	{ "", { "comm:any" }, { "cgroup:/", "unit:*" } },
};

static bool chooses(const char *word, const char *path)
{
	OP_AUTO(spec_free) struct spec spec = { 0 };
	struct op_error error;

	require_ok(spec_parse((const char *[]){ word, NULL }, &spec, &error));
	return spec_allows_cgroup(&spec, path);
}

START_TEST(filters_take_names_as_people_type_them)
{
	for (const char *const *word = filters[_i].choosing; *word; word++)
		ck_assert_msg(chooses(*word, filters[_i].path), "%s does not choose it", *word);
	for (const char *const *word = filters[_i].not_choosing; *word; word++)
		ck_assert_msg(!chooses(*word, filters[_i].path), "%s chooses it", *word);
}
END_TEST

void add_cgroup_names_tests(TCase *tests)
{
	add_table_test(tests, names_come_from_the_path_and_choose_it, shapes);
	add_table_test(tests, filters_take_names_as_people_type_them, filters);
}
