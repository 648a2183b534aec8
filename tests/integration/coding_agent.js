// Works as a coding agent does: on a terminal, it applies and commits each edit as an API streams it.
const { execFileSync } = require("child_process");
const fs = require("fs");
const http = require("http");
const readline = require("readline");

function apply({ path, text }) {
	fs.writeFileSync(`${path}.tmp`, text);
	fs.renameSync(`${path}.tmp`, path);
	execFileSync("git", ["add", path]);
	execFileSync("git", ["commit", "--quiet", "--message", `Edit ${path}`], { stdio: "inherit" });
	console.log(`committed ${path}`);
}

const terminal = readline.createInterface(process.stdin, process.stdout);

terminal.question(`uid ${process.getuid()}, terminal ${process.stdin.isTTY}> `, (task) => {
	terminal.close();
	http.get(`${process.env.API}/${task}`, async (response) => {
		for await (const line of readline.createInterface(response))
			if (line.startsWith("data: ")) apply(JSON.parse(line.slice("data: ".length)));
	});
});
