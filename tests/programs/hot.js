// Spends 600 ms in heavyWork and 200 ms in lightWork.
function heavyWork() {
	let state = 1;
	for (let i = 0; i < 1e6; i++)
		state = (state * 31 + i) | 0;
	return state;
}

function lightWork() {
	let state = 2;
	for (let i = 0; i < 1e6; i++)
		state = (state * 37 + i) | 0;
	return state;
}

for (const [work, milliseconds] of [[heavyWork, 600], [lightWork, 200]]) {
	const start = process.cpuUsage();
	while (process.cpuUsage(start).user < milliseconds * 1000)
		globalThis.result = work();
}
