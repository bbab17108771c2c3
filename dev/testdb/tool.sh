#!/usr/bin/env bash
# Prints the path of a program that the build or the tests need, installing it into a cache first
# if it is not there yet. The Makefile and package testdb both call it.
#
#   tool.sh NAME [VERSION]
#
# Only postgres and clickhouse take a version.
set -euo pipefail

cache=${XDG_CACHE_HOME:-$HOME/.cache}/weir
# PostgreSQL and PgBouncer refuse to run as root, and nobody else can read root's home.
((EUID == 0)) && server_cache=/var/cache/weir || server_cache=$cache

die() {
	echo "tool.sh: $*" >&2
	exit 2
}

need() { command -v "$1" >/dev/null || die "installing $name takes $1, which is not on PATH"; }

# provide DIR INSTALLER ARG... runs the installer in an empty DIR, unless it has finished there
# before, and prints the program's path. Concurrent callers wait for the first.
provide() {
	local dir=$1
	shift
	if [[ ! -e $dir/.installed ]]; then
		mkdir -p "${dir%/*}"
		(
			flock 9
			[[ -e $dir/.installed ]] && exit
			echo "installing $name into $dir"
			rm -rf "$dir"
			mkdir "$dir"
			cd "$dir"
			"$@"
			touch .installed
		) 9>"$dir.lock" >&2
	fi
	echo "$dir/bin/$name"
}

from_conda() {
	need micromamba
	local prefix=$PWD
	cd ..
	rmdir "$prefix"
	micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
	cd "$prefix"
}

from_go() { GOBIN=$PWD/bin go install "$1"; }

# from_debian PACKAGE PROGRAM unpacks a package and the libraries that this machine lacks, with
# package lists of its own, so that it needs no privileges.
from_debian() {
	need apt-get
	mkdir -p lists/partial archives/partial bin
	local apt=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o "APT::Sandbox::User=$(id -un)")
	local packages=("$1") library deb
	apt-get "${apt[@]}" -qq update
	for library in $(apt-cache "${apt[@]}" depends "$1" | sed -n 's/^ *Depends: \(lib.*\)/\1/p'); do
		[[ $(dpkg-query -W -f '${db:Status-Status}' "$library" 2>/dev/null) == installed* ]] || packages+=("$library")
	done
	apt-get "${apt[@]}" -qq download "${packages[@]}"
	for deb in *.deb; do dpkg -x "$deb" root; done
	rm -rf lists archives ./*.deb ./*.bin
	printf '#!/bin/sh\nLD_LIBRARY_PATH="%s" exec "%s" "$@"\n' \
		"$PWD/root/usr/lib/$(uname -m)-linux-gnu" "$PWD/root/$2" >"bin/$name"
	chmod +x "bin/$name"
}

# ClickHouse publishes its engine on npm as the library chdb (550 MB). A few lines of C make a
# program of it.
from_chdb() {
	need npm
	need cc
	npm install --prefix . --ignore-scripts --no-audit --no-fund --no-package-lock "chdb@$1"
	local libs=(node_modules/@chdb/lib-linux-*/libchdb.so)
	[[ -f ${libs[0]} ]] || die "chdb $1 has no engine for this platform"
	mkdir bin
	cc -x c -o "bin/$name" - -L"${libs[0]%/*}" -lchdb -lutil -Wl,-rpath,"\$ORIGIN/../${libs[0]%/*}" <<-'C'
		#include <pty.h>
		#include <stdio.h>
		#include <unistd.h>
		void *chdb_query_cmdline(int argc, char **argv);
		const char *chdb_result_error(void *result);
		int main(int argc, char **argv) {
			int keys, tty; /* Stdin is a terminal with "exit" typed ahead, for a failed start. */
			if (openpty(&keys, &tty, 0, 0, 0) || write(keys, "exit\n", 5) < 0 || dup2(tty, 0))
				return perror("chdb: terminal"), 1;
			void *result = chdb_query_cmdline(argc, argv); /* Returns only on failure. */
			const char *err = result ? chdb_result_error(result) : NULL;
			fprintf(stderr, "chdb: %s\n", err ? err : "the engine stopped");
			_exit(1);
		}
	C
}

# Up to 3.7, ClickHouse's Python package chdb carries the whole server (850 MB). The library is a
# Python extension, so only Python can load it. The symbol is mainEntryClickHouseServer(int, char **).
from_pypi_chdb() {
	need python3
	python3 -m pip install --quiet --no-deps --no-compile --only-binary :all: --target . "chdb==$1"
	mkdir -p bin
	cat >"bin/$name" <<-PYTHON
		#!$(python3 -c 'import sys; print(sys.executable)') -I
		import ctypes, os, sys
		main = ctypes.CDLL("$(echo "$PWD"/chdb/_chdb.*.so)", os.RTLD_LAZY)._Z25mainEntryClickHouseServeriPPc
		args = [os.fsencode(arg) for arg in sys.argv[1:]]
		os._exit(main(len(args), (ctypes.c_char_p * (len(args) + 1))(*args)))
	PYTHON
	chmod +x "bin/$name"
}

# from_maven MAIN_CLASS GROUP:ARTIFACT:VERSION... makes a program of exactly those jars. The machine's
# own Maven and Java come first, since they know its mirrors and certificates.
from_maven() {
	local main=$1 jar group artifact version
	shift
	if ! command -v mvn >/dev/null; then
		from_conda maven=3.9.16 openjdk=21
		export PATH=$PWD/bin:$PATH JAVA_HOME=$PWD/lib/jvm
	fi
	need java
	{
		echo '<project><modelVersion>4.0.0</modelVersion><groupId>weir</groupId><artifactId>tool</artifactId><version>1</version><dependencies>'
		for jar; do
			IFS=: read -r group artifact version <<<"$jar"
			echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId><version>$version</version>"
			echo '<exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions></dependency>'
		done
		echo '</dependencies></project>'
	} >pom.xml
	mvn --batch-mode --quiet --strict-checksums -Dmaven.repo.local="$PWD/repository" -DoutputDirectory=jars \
		org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies
	rm -rf repository
	mkdir -p bin
	printf '#!/bin/sh\nexec "%s" -cp "%s/jars/*" %s "$@"\n' "$(command -v java)" "$PWD" "$main" >"bin/$name"
	chmod +x "bin/$name"
}

# first_of PATH... prints the first that is a program.
first_of() {
	local path
	for path; do
		[[ -x $path ]] && realpath "$path" && return
	done
	return 1
}

# conda_tool VERSION [PACKAGE]
conda_tool() { provide "$cache/${2:-$name}-$1" from_conda "${2:-$name}=$1"; }
go_tool() { provide "$cache/$name-$2" from_go "$1@v$2"; }

(($# == 1 || $# == 2)) || die "usage: tool.sh NAME [VERSION]"
name=$1
umask 022
case "$*" in
buf) conda_tool 1.66.0 ;;
golangci-lint) conda_tool 2.12.2 ;;
grpcurl) conda_tool 1.9.3 ;;
docker-compose) conda_tool 5.5.1 ;;
etcd) conda_tool 3.4.16 ;;
kube-apiserver) conda_tool 1.34.3 kubernetes-server ;;
kubectl) conda_tool 1.34.3 kubernetes-client ;;
promtool) first_of "$(command -v promtool)" || provide "$cache/promtool" from_debian prometheus usr/bin/promtool ;;
yamllint) conda_tool 1.38.0 ;;
shellcheck) conda_tool 0.11.0 ;;
protoc-gen-go) go_tool google.golang.org/protobuf/cmd/protoc-gen-go 1.36.12 ;;
protoc-gen-go-grpc) go_tool google.golang.org/grpc/cmd/protoc-gen-go-grpc 1.6.2 ;;
chdb) provide "$cache/chdb-3.4.0" from_chdb 3.4.0 ;;
"clickhouse 24.8") provide "$cache/clickhouse-24.8" from_pypi_chdb 3.0.1 ;;
"clickhouse 25.8") provide "$cache/clickhouse-25.8" from_pypi_chdb 3.7.2 ;;
zookeeper)
	provide "$cache/zookeeper-3.9.4" from_maven org.apache.zookeeper.server.ZooKeeperServerMain \
		org.apache.zookeeper:{zookeeper,zookeeper-jute}:3.9.4 org.slf4j:slf4j-{api,simple}:2.0.13 \
		io.dropwizard.metrics:metrics-core:4.1.12.1 org.xerial.snappy:snappy-java:1.1.10.5
	;;
"postgres "[0-9][0-9]) provide "$server_cache/postgresql-$2" from_conda "postgresql=$2" ;;
postgres)
	first_of "$(command -v postgres)" /usr/lib/postgresql/*/bin/postgres /usr/pgsql-*/bin/postgres ||
		provide "$server_cache/postgresql" from_conda postgresql
	;;
pgbouncer)
	first_of "$(command -v pgbouncer)" /usr/sbin/pgbouncer ||
		provide "$server_cache/pgbouncer" from_debian pgbouncer usr/sbin/pgbouncer
	;;
*) die "no recipe for $*" ;;
esac
