// One job of the plan. main.nf includes this process once for each rule, under the rule's name.
process step {
    tag { job.id.tokenize('/').drop(1).join(' ').replaceAll(/[^\w. -]/, '_') }
    conda { job.environment }
    cpus { job.threads }
    memory { "${request(job.attempts[task.attempt - 1].mem_mb, input_mb)} MB" }
    time { "${request(job.attempts[task.attempt - 1].runtime, input_mb)} min" }
    maxRetries { job.attempts.size() - 1 }
    errorStrategy { afterFailure(job, task) }
    publishDir path: { job.outdir }, mode: 'copy', overwrite: true, pattern: 'results/**', saveAs: { name -> name - 'results/' }

    input:
    tuple val(job), val(input_mb), path(earlier, stageAs: 'earlier/?')

    output:
    tuple val(job.id), path('made'), emit: folder
    path 'results/**'

    // The job sees the results of those before it as links, at the paths in its command. Its own go
    // on under a second name, because Nextflow does not publish files inside another output.
    script:
    """
    mkdir results
    shopt -s nullglob
    for folder in "\$PWD"/earlier/*; do cp -Rs "\$folder"/. results; done
    export OMP_NUM_THREADS=${task.cpus}
    ${job.command}
    find results -type l -delete
    ln -s results made
    """
}

def request(line, input_mb) {
    (line.base + line.per_mb * input_mb) as long
}

// Status 65 is a fault in the input, which another attempt would not mend.
def afterFailure(job, task) {
    if (task.exitStatus != 65 && task.attempt < job.attempts.size()) {
        return 'retry'
    }
    def stderr = task.workDir?.resolve('.command.err')
    log.error("${job.id} failed in ${task.workDir}\n${stderr?.exists() ? stderr.text : ''}")
    return 'ignore'
}
