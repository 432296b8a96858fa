---
# Patches one host at a time, each when adm can spare it, and stops at the first failure.
#
#   ADM_SERVER=https://adm.example.com:8443 ADM_TOKEN=… ansible-playbook -i INVENTORY patch-hosts.yml
#
# The inventory must call each host by its short name or IP address in the manifests.
- name: Patch the hosts of a CubeFS cluster
  hosts: all
  gather_facts: false
  # In a larger batch, a host that is granted would wait for one that shares its data.
  serial: 1
  any_errors_fatal: true
  vars:
    adm_server: "{{ lookup('ansible.builtin.env', 'ADM_SERVER') }}"
    adm_token: "{{ lookup('ansible.builtin.env', 'ADM_TOKEN') }}"
    adm_queue: null
    adm_poll_seconds: 5
    adm_patience_seconds: 7200
    patch_command: apt-get --yes upgrade
    patch_reboots: true
  module_defaults:
    ansible.builtin.uri:
      method: POST
      body_format: json
      headers:
        Authorization: Bearer {{ adm_token }}
  tasks:
    - name: Borrow and patch the host
      block:
        - name: Wait until adm has stopped its instances
          ansible.builtin.uri:
            url: "{{ adm_server }}/v1/hosts/enter"
            body:
              host: "{{ inventory_hostname }}"
              queue: "{{ adm_queue }}"
          delegate_to: localhost
          register: entry
          until: entry.json.done | default(entry.status in [400, 401, 403, 409])
          delay: "{{ adm_poll_seconds }}"
          retries: "{{ adm_patience_seconds // adm_poll_seconds }}"

        - name: Patch
          ansible.builtin.command: "{{ patch_command }}"
          changed_when: true

        - name: Reboot
          ansible.builtin.reboot:
          when: patch_reboots
      always:
        - name: Give it back, and wait until its instances have caught up
          ansible.builtin.uri:
            url: "{{ adm_server }}/v1/hosts/exit"
            body:
              host: "{{ inventory_hostname }}"
          delegate_to: localhost
          register: leave
          until: leave.json.done | default(leave.status in [400, 401, 403])
          delay: "{{ adm_poll_seconds }}"
          retries: "{{ adm_patience_seconds // adm_poll_seconds }}"
