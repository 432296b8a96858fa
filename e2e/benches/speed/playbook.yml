---
- name: Start the same servers as adm would
  hosts: all
  gather_facts: false
  strategy: free  # noqa: run-once[play]
  tasks:
    - name: Make each server's directory
      ansible.builtin.file:
        path: "{{ item.config.logDir }}"
        state: directory
        mode: "0755"
      loop: "{{ servers }}"

    - name: Write each server's config
      ansible.builtin.copy:
        dest: "/var/lib/cubefs/{{ item.name }}.json"
        content: "{{ item.config | to_json }}"
        mode: "0600"
      loop: "{{ servers }}"

    - name: Run each server
      community.docker.docker_container:
        name: "{{ item.name }}"
        image: "{{ item.image }}"
        entrypoint: [/cfs/bin/cfs-server]
        command: [-f, -c, "/var/lib/cubefs/{{ item.name }}.json"]
        network_mode: host
        restart_policy: unless-stopped
        ulimits: ["nofile:{{ open_files }}:{{ open_files }}"]
        volumes: ["/var/lib/cubefs:/var/lib/cubefs", "/data:/data"]
      loop: "{{ servers }}"
