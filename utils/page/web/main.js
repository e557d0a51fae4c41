const data = JSON.parse(document.getElementById("data").textContent);

document.getElementById("totals").textContent = data.sides.at(-1).events
	.map((event) => `${event.name}: ${event.rows.samples.reduce((a, b) => a + b, 0)} samples`)
	.join("\n");
