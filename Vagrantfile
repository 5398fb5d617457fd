# A Debian 12 machine for working on nettb without Linux: vagrant up, vagrant ssh, make demo.
go_version = File.read(File.join(__dir__, "go.mod"))[/^go (\S+)/, 1]

Vagrant.configure("2") do |config|
  config.vm.box = "bento/debian-12"
  config.vm.hostname = "nettb"
  config.vm.synced_folder ".", "/vagrant"

  %w[virtualbox parallels vmware_desktop].each do |name|
    config.vm.provider name do |machine|
      machine.cpus = 2
      machine.memory = 6144
    end
  end

  config.vm.provision "shell", env: { "GO_VERSION" => go_version }, inline: <<~'SHELL'
    set -euo pipefail
    /vagrant/scripts/provision build test check

    # Debian's Go is older than go.mod allows.
    if [ "$(head -n 1 /usr/local/go/VERSION 2>/dev/null)" != "go$GO_VERSION" ]; then
      curl -fsSL -o /tmp/go.tar.gz "https://go.dev/dl/go$GO_VERSION.linux-$(dpkg --print-architecture).tar.gz"
      rm -rf /usr/local/go
      tar -xzf /tmp/go.tar.gz -C /usr/local
      ln -sf /usr/local/go/bin/go /usr/local/go/bin/gofmt /usr/local/bin/
    fi
    grep -qx 'cd /vagrant' ~vagrant/.profile || echo 'cd /vagrant' >>~vagrant/.profile
  SHELL
end
